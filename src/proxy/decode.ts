import { pipeline, Readable, type Transform } from 'node:stream'
import * as zlib from 'node:zlib'
import Negotiator from 'negotiator'
import { type HeaderLines, headerTokens, headerValues } from '../base/headers.js'

const DECODERS = new Map<string, (() => Transform) | undefined>([
  ['gzip', zlib.createUnzip],
  ['x-gzip', zlib.createUnzip],
  ['deflate', zlib.createUnzip],
  ['br', zlib.createBrotliDecompress],
  // Node 22.15 and later
  ['zstd', (zlib as { createZstdDecompress?: () => Transform }).createZstdDecompress],
])

/** The body without its Content-Encoding, if this client does not accept that and we can undo it. */
export function decodedFor(request: HeaderLines, response: HeaderLines, body: Buffer): Readable | undefined {
  if (body.length === 0 || headerValues(response, 'content-encoding').length === 0) return undefined
  const codings = headerTokens(response, 'content-encoding').filter((coding) => coding !== 'identity')
  const client = new Negotiator({ headers: { 'accept-encoding': headerValues(request, 'accept-encoding').join() } })
  if (codings.every((coding) => client.encoding([coding]))) return undefined
  const makers = codings.reverse().map((coding) => DECODERS.get(coding))
  if (!makers.every((make) => make !== undefined)) return undefined
  const decoders = makers.map((make) => make())
  pipeline([Readable.from([body]), ...decoders], () => {})
  return decoders.at(-1)
}
