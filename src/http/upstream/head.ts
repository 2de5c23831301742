import { endToEndFilter, type HeaderLines, headerTokens, headerValues } from '../../base/headers.js'
import type { Head } from '../exchange.js'

// Node refuses to write Trailer on an answer that it does not chunk.
const responseLines = endToEndFilter(['trailer'])

export function toHead(status: number, reason: string, lines: HeaderLines): Head {
  return { status, reason: reasonBytes(reason), headers: responseLines(lines) }
}

export function declaredLength(lines: HeaderLines): number | undefined {
  const [length] = headerValues(lines, 'content-length')
  return length === undefined ? undefined : Number(length)
}

/** Whether the answer marks its own end. One that does not ends when the connection closes. */
export function isFramed(lines: HeaderLines): boolean {
  return declaredLength(lines) !== undefined || headerTokens(lines, 'transfer-encoding').at(-1) === 'chunked'
}

/** undici has decoded the reason phrase as UTF-8, and Node writes one byte for each character. */
function reasonBytes(reason: string): string {
  return /^[ -~]*$/.test(reason) ? reason : Buffer.from(reason.replace(/\p{Cc}/gu, ' ')).toString('latin1')
}
