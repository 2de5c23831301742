import { crc32 } from 'node:zlib'

// Small facts at the start of a payload: a tag byte, a length byte and the bytes, and tag 0 after the last.
// A reader skips tags that it does not know, so a new kind of note needs no new format.

const END = 0
const KEY_TAG = 1
const TRAIT = 2
/** Traits that are common enough to have a tag in place of their name. Only add to the end. */
const FIRST_NAMED_TAG = 128
const NAMED = ['host', 'authorization', 'x-api-key', 'x-forwarded-host', 'origin', 'referer'].map(
  (name) => `header.${name}`,
)

const MOST_TRAITS = 32
const LONGEST_NAME = 80
const MARK_BYTES = 2

/** A header or cookie by name, and 16 bits of a checksum of the key and its value: enough to tell that it changed. */
export type Mark = [name: string, mark: number]

export interface Notes {
  /** The start of the key's digest, where the ID does not show it. */
  keyTag: string | undefined
  marks: Mark[]
}

/** Of too many traits, the last are kept: sorted by name, those are the headers. */
export function marksOf(key: string, traits: [name: string, value: string][]): Mark[] {
  return traits
    .slice(-MOST_TRAITS)
    .map(([name, value]) => [name.slice(0, LONGEST_NAME), crc32(`${key}\n${value}`) & 0xffff])
}

/** The names that were changed, added or dropped. */
export function differences(a: Mark[], b: Mark[]): string[] {
  const onlyIn = (one: Mark[], other: Mark[]): Mark[] =>
    one.filter(([name, mark]) => !other.some((each) => each[0] === name && each[1] === mark))
  return [...new Set([...onlyIn(a, b), ...onlyIn(b, a)].map(([name]) => name))].sort()
}

/** One byte in each character. Empty when there is nothing to note. */
export function encodeNotes({ keyTag, marks }: Notes): string {
  if (!keyTag && marks.length === 0) return ''
  let text = keyTag ? note(KEY_TAG, Buffer.from(keyTag, 'hex').toString('latin1')) : ''
  for (const [name, mark] of marks) {
    const position = NAMED.indexOf(name)
    const bytes = String.fromCharCode(mark >> 8, mark & 0xff)
    text += position < 0 ? note(TRAIT, bytes + name) : note(FIRST_NAMED_TAG + position, bytes)
  }
  return text + String.fromCharCode(END)
}

function note(tag: number, bytes: string): string {
  return String.fromCharCode(tag, bytes.length) + bytes
}

/** Where the notes at the start of a payload end. */
export function notesLength(payload: Buffer): number {
  let at = 0
  while (at < payload.length && payload[at] !== END) at += 2 + (payload[at + 1] ?? 0)
  return at + 1
}

export function decodeNotes(bytes: Buffer): Notes {
  const notes: Notes = { keyTag: undefined, marks: [] }
  for (let at = 0; at < bytes.length && bytes[at] !== END; at += 2 + (bytes[at + 1] ?? 0)) {
    const tag = bytes[at] as number
    const value = bytes.subarray(at + 2, at + 2 + (bytes[at + 1] ?? 0))
    const name = tag === TRAIT ? value.toString('latin1', MARK_BYTES) : NAMED[tag - FIRST_NAMED_TAG]
    if (tag === KEY_TAG) notes.keyTag = value.toString('hex')
    else if (name) notes.marks.push([name, value.readUInt16BE(0)])
  }
  return notes
}
