import type { Dispatcher } from 'undici'
import type { HeaderLines } from '../../base/headers.js'

export type ParsedHeaders = Record<string, string | string[] | undefined>

interface Name {
  spelling: string
  lower: string
}

/** Names that were seen lately. A new one replaces any that has the same index. */
const recentNames = new Array<Name | undefined>(256).fill(undefined)

/**
 * Header lines as they were sent. undici's parsed headers have lost their order and the case of their names, so
 * those come from the raw ones. Decoding bytes is the costly part, so undici's values and recent names are reused.
 */
export function toLines(raw: Dispatcher.DispatchController['rawHeaders'], parsed: ParsedHeaders): HeaderLines {
  // Over HTTP/1.1 they are always buffers.
  const parts = raw as Buffer[]
  const lines: HeaderLines = []
  for (let i = 0; i < parts.length; i += 2) {
    const { spelling, lower } = nameOf(parts[i] as Buffer)
    const value = parsed[lower]
    // A repeated header was parsed into a list.
    lines.push(spelling, typeof value === 'string' ? value : (parts[i + 1] as Buffer).toString('latin1'))
  }
  return lines
}

function nameOf(bytes: Buffer): Name {
  const { length } = bytes
  const index = (length * 31 + (bytes[0] as number) * 7 + (bytes[length - 1] as number)) & 255
  const recent = recentNames[index]
  if (recent && spells(bytes, recent.spelling)) return recent
  const spelling = bytes.toString('latin1')
  const name = { spelling, lower: spelling.toLowerCase() }
  recentNames[index] = name
  return name
}

function spells(bytes: Buffer, text: string): boolean {
  if (bytes.length !== text.length) return false
  for (let i = 0; i < text.length; i++) if (bytes[i] !== text.charCodeAt(i)) return false
  return true
}
