import { digest } from '../base/digest.js'
import { addOccurrence, type Parsed, Unreadable, type Wanted } from './fields.js'
import { parseForm } from './form.js'
import { parseJson } from './json.js'
import { parseMultipart } from './multipart.js'

export interface BodyInput {
  bytes: Buffer
  contentType: string
  compressed: boolean
  wanted: Wanted
}

export interface Body {
  /** The body's part of the fingerprint. */
  identity: string
  found: Parsed['found']
  /** Why fields that the upstream may see cannot be read here. */
  opaque: string | undefined
}

const LONGEST_INLINE = 1024
const JSON_TYPE = /[/+]json$/

export function mediaType(contentType: string): string {
  const end = contentType.indexOf(';')
  return (end < 0 ? contentType : contentType.slice(0, end)).trim().toLowerCase()
}

export function readBody(input: BodyInput): Body {
  const { bytes, compressed } = input
  if (compressed) return { identity: `encoded ${digest(bytes)}`, found: new Map(), opaque: 'the body is compressed' }
  try {
    const { canonical, found } = parse(input)
    if (canonical === undefined) return { identity: `bytes ${digest(bytes)}`, found, opaque: undefined }
    const identity = canonical.length > LONGEST_INLINE ? `long ${digest(canonical)}` : `= ${canonical}`
    return { identity, found, opaque: undefined }
  } catch (error) {
    if (error instanceof Unreadable) return { identity: `bytes ${digest(bytes)}`, found: new Map(), opaque: error.why }
    throw error
  }
}

function parse({ bytes, contentType, wanted }: BodyInput): Parsed {
  const type = mediaType(contentType)
  const isJson = JSON_TYPE.test(type)
  let parsed: Parsed | undefined
  if (isJson) parsed = parseJson(bytes, wanted)
  else if (type === 'application/x-www-form-urlencoded') parsed = parseForm(bytes.toString('latin1'), wanted)
  else if (type.startsWith('multipart/')) parsed = parseMultipart(bytes, contentType, wanted)
  if (!parsed && bytes.length > 0 && (isJson || type.startsWith('multipart/'))) {
    throw new Unreadable(`the body is not valid ${isJson ? 'JSON' : 'multipart'}`)
  }
  parsed ??= { canonical: undefined, found: new Map() }
  if (isJson || wanted.find.length === 0) return parsed

  // Many servers parse JSON whatever its label, so fields are looked for there too.
  for (const [name, occurrences] of parseJson(bytes, wanted)?.found ?? []) {
    for (const occurrence of occurrences) addOccurrence(parsed.found, name, occurrence)
  }
  return parsed
}
