import { digest } from '../base/digest.js'
import { checkFieldCount, type Parsed, type Wanted } from './fields.js'
import { type Field, readFields } from './form.js'

const BOUNDARY = /;\s*boundary\s*=\s*(?:"([^"]{1,200})"|([^\s;"]{1,200}))/i
const DISPOSITION = /^content-disposition:(.*)$/im
const PARAMETER = /;\s*([\w*-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s;]*))/g
const LONGEST_PART_HEAD = 16_384

/**
 * RFC 2046, section 5.1.1. Upload parsers skip parts that they do not understand, and a fingerprint must
 * skip nothing. Undefined when the body does not parse.
 */
export function parseMultipart(body: Buffer, contentType: string, wanted: Wanted): Parsed | undefined {
  const [, quoted, bare] = BOUNDARY.exec(contentType) ?? []
  const boundary = quoted ?? bare
  if (!boundary) return undefined
  const delimiter = Buffer.from(`\r\n--${boundary}`, 'latin1')
  // Some servers also split at a bare line feed, and would then see other parts than we do.
  const looseDelimiter = delimiter.subarray(1)

  const opening = body.indexOf(delimiter.subarray(2))
  if (opening < 0 || (opening > 0 && body[opening - 1] !== 0x0a)) return undefined
  const fields: Field[] = []
  let at = opening + delimiter.length - 2
  while (body[at] === 0x0d && body[at + 1] === 0x0a) {
    const end = body.indexOf(looseDelimiter, at + 2) - 1
    const field = body[end] === 0x0d && toField(body.subarray(at, end))
    if (!field) return undefined
    checkFieldCount(fields.push(field))
    at = end + delimiter.length
  }
  if (body.toString('latin1', at, at + 2) !== '--' || body.includes(looseDelimiter, at)) return undefined
  const outside = [body.subarray(0, opening), body.subarray(at + 2)].map((text) => text.toString('latin1').trim())
  if (outside.join(''))
    fields.push({ name: '', identity: `outside ${digest(JSON.stringify(outside))}`, value: () => '' })
  return readFields(fields, wanted)
}

function toField(part: Buffer): Field | undefined {
  const headEnd = part.subarray(0, LONGEST_PART_HEAD).indexOf('\r\n\r\n')
  if (headEnd < 0) return undefined
  const disposition = DISPOSITION.exec(part.toString('latin1', 0, headEnd).replace(/\r\n[ \t]/g, ' '))?.[1] ?? ''
  let name: string | undefined
  PARAMETER.lastIndex = 0
  for (let found = PARAMETER.exec(disposition); found; found = PARAMETER.exec(disposition)) {
    if (!/^name\*?$/i.test(found[1] as string)) continue
    if (name !== undefined) return undefined
    name = found[2] ?? found[3]
  }
  return {
    name: name ?? '',
    identity: digest(part),
    value: () => part.toString('utf8', headEnd + 4),
  }
}
