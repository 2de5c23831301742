import { BadValue, didYouMean } from '../base/errors.js'

export const SOURCES = ['header', 'query', 'path', 'cookie', 'body', 'jwt'] as const
export type Source = (typeof SOURCES)[number]

export interface Selector {
  source: Source
  /** Lower case for a header. Empty for a whole source, which only `ignore` allows. */
  name: string
  text: string
}

export interface Template {
  parts: (string | Selector)[]
  selectors: Selector[]
  /** The selectors as messages name them: `header.X-Shop and body.id`. */
  places: string
  text: string
}

// RFC 9110, section 5.6.2
const TOKEN = /^[!#$%&'*+.^_`|~\w-]+$/

function parseSelector(written: string): Selector {
  const text = written.trim().replace(/^\{\s*(.*?)\s*\}$/, '$1')
  const [, first = '', name = ''] = /^([^.]*)\.?(.*)$/s.exec(text) ?? []
  const source = SOURCES.find((candidate) => candidate === first.toLowerCase())
  if (!source && !name) throw new BadValue(`Name where the value comes from, such as header.${text} or body.${text}.`)
  if (!source) throw new BadValue(`"${first}" is not one of ${SOURCES.join(', ')}. ${didYouMean(first, SOURCES)}`)
  if (!name) throw new BadValue(`Add a name, such as ${source}.id.`)
  if (source === 'header' ? !TOKEN.test(name) : /[{}\p{Cc}]|^\s|, /u.test(name)) {
    throw new BadValue(`"${name}" is not a ${source} name. Put several selectors in a list.`)
  }
  if (source === 'body' && /\[|\*|(^|\.)(\.|$)/.test(name)) {
    throw new BadValue('Join member names and list positions with dots, such as body.items.0.id.')
  }
  return { source, name: source === 'header' ? name.toLowerCase() : name, text: `${source}.${name}` }
}

export function parseIgnored(written: string): Selector {
  const whole = written.trim().toLowerCase()
  return whole === 'body' || whole === 'query' ? { source: whole, name: '', text: whole } : parseSelector(written)
}

/** Text with selectors in braces. A selector alone needs none. */
export function parseTemplate(written: string): Template {
  const text = written.trim()
  if (!text) throw new BadValue('Write a name such as "account:{path.id}".')
  const bare = /^(header|query|path|cookie|body|jwt)\.[^{}]+$/i.test(text)
  const parts = (bare ? `{${text}}` : text).split(/\{([^{}]*)\}/).map((part, i) => {
    if (i % 2) return parseSelector(part)
    if (/[{}]/.test(part)) throw new BadValue('A brace is not matched. Write it like "account:{path.id}".')
    return part
  })
  const selectors = parts.filter((part) => typeof part !== 'string')
  return { parts, selectors, places: selectors.map((selector) => selector.text).join(' and '), text }
}

/** Words that were more likely meant as a selector. Read as a constant, they would make everyone one caller. */
const NOT_A_CONSTANT = [
  /^(x|header|query|path|cookie|body|jwt)([-_]|$)|authorization|cookie|session|token|(^|[-_]|api)(key|id)$/i,
  /^(user|tenant|account|customer|client|consumer|merchant|member|org|organi[sz]ation|email|subject)(id|name)?$/i,
  /^(host|sub|ip|true|false|none|default)$/i,
  /[a-z]I[dD]$/,
]

/** A selector, a template, or one word that stands for everyone who calls the route. */
export function parseCaller(written: string): Template {
  const text = written.trim()
  const isConstant = /^[\w-]+$/.test(text) && !NOT_A_CONSTANT.some((pattern) => pattern.test(text))
  return parseTemplate(isConstant || text.includes('{') ? text : `{${parseSelector(text).text}}`)
}

/** A selector or a template. The text between its selectors must keep their values apart. */
export function parseKey(written: string): Template {
  const template = parseTemplate(written.includes('{') ? written : `{${parseSelector(written).text}}`)
  const texts = template.parts.filter((part) => typeof part === 'string')
  if (texts.slice(1, -1).includes('')) throw new BadValue('Put a separator between selectors: "{body.a}:{body.b}".')
  if (/[^ -~]|\\/.test(texts.join(''))) throw new BadValue('Use printable ASCII, with no backslash, around selectors.')
  return template
}
