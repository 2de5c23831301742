import { unescape as percentDecode } from 'node:querystring'
import { Problem } from '../base/problem.js'
import type { Selector, Template } from '../config/types.js'
import { lockId } from '../records/names.js'
import { utf8 } from './target.js'
import { type RequestView, select } from './view.js'

export interface Resource {
  /** A digest of the name. */
  id: string
  /** The name for the operator, without any credential in it. */
  label: string
}

const LONGEST_VALUE = 1024
const NUMBER = /^([+-]?)(\d*)(?:\.(\d*))?(?:e([+-]?\d{1,3}))?$/
const SECRET_NAME = /auth|cookie|token|key|secret|session|jwt|password|cert/i

export function resourcesOf(view: RequestView): Resource[] {
  const resources: Resource[] = []
  for (const template of view.route.lock) {
    const resource = resourceOf(view, template)
    if (!resources.some(({ id }) => id === resource.id)) resources.push(resource)
  }
  return resources
}

function resourceOf(view: RequestView, template: Template): Resource {
  let name = ''
  let label = ''
  for (const part of template.parts) {
    const text = typeof part === 'string' ? part.toLowerCase() : canonicalName(nameFrom(view, part))
    name += text
    const secret = typeof part !== 'string' && (part.source === 'cookie' || SECRET_NAME.test(part.name))
    label += secret ? `{${part.text}}` : text
  }
  return { id: lockId(name), label }
}

function nameFrom(view: RequestView, selector: Selector): string {
  const refuse = (why: string): Problem =>
    new Problem('resource-unnamed', `This route locks the resource named by ${selector.text}, which ${why}.`)
  if (selector.source === 'body' && view.body?.opaque) {
    throw refuse(`cannot be read, because ${view.body.opaque}. Send a plain, well-formed body`)
  }
  const [first, second] = select(view, selector)
  const isHeader = selector.source === 'header'
  // A hop may have joined two header lines with a comma.
  if (second || (isHeader && first?.value?.includes(','))) throw refuse('is given twice. Send it once')
  if (!first?.exact || !first.value?.trim()) throw refuse('is missing. Send it as one text or number')
  if (first.value.length > LONGEST_VALUE) throw refuse(`is too long. Send at most ${LONGEST_VALUE} characters`)
  return isHeader ? utf8(first.value) : first.value
}

/** Merges every spelling that some upstream takes for one ID. Merging too much only costs waiting. */
export function canonicalName(value: string): string {
  const text = (/^[\w-]*$/.test(value) ? value : percentDecode(value).normalize('NFKC').trim()).toLowerCase()
  const [, sign, whole, fraction = '', exponent = '0'] = NUMBER.exec(text) ?? []
  if (whole === undefined || !(whole || fraction)) return text
  // On the digits, since a double cannot tell long IDs apart.
  const point = whole.length + Number(exponent)
  const digits = '0'.repeat(Math.max(-point, 0)) + (whole + fraction).padEnd(point, '0')
  const integer = digits.slice(0, Math.max(point, 0)).replace(/^0+/, '') || '0'
  const decimals = digits.slice(Math.max(point, 0))
  // A fraction is parsed as a double, where 42.0000000000000000001 is 42.
  if (/[1-9]/.test(decimals)) return String(Number(text))
  return sign === '-' && integer !== '0' ? `-${integer}` : integer
}
