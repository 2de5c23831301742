import fc from 'fast-check'
import { expect, test } from 'vitest'
import { LONGEST_TEXT, PhraseCodec } from '../../dist/records/compression/phrase-codec.js'
import { train } from '../../dist/records/compression/train.js'
import { decodeNotes, differences, encodeNotes, marksOf, notesLength } from '../../dist/records/notes.js'
import { decodeRecord, encodeRecord } from '../../dist/records/record.js'

const holds = (...args) => fc.assert(fc.property(...args), { seed: 11, numRuns: 1000 })
const latin1 = (text) => Buffer.from(text, 'latin1')
const anyByte = fc.nat(255).map((byte) => String.fromCharCode(byte))

test('any text comes back whole through any dictionary', () => {
  const piece = fc.oneof(
    ...['ab"', '0123456789-:', '0123456789abcdef', 'ABCXYZ019'].map((chars) =>
      fc.string({ unit: fc.constantFrom(...chars) }),
    ),
    fc.string({ unit: anyByte, maxLength: 80 }),
  )
  holds(
    fc.array(piece, { maxLength: 60 }),
    fc.array(fc.oneof(fc.nat(), piece), { maxLength: 60 }),
    (phrases, parts) => {
      const book = new PhraseCodec(latin1(phrases.join('\0')))
      const text = latin1(
        parts.map((part) => (typeof part === 'number' ? phrases[part % phrases.length] : part)).join(''),
      )
      const coded = Buffer.from(book.encode(text))
      expect(new PhraseCodec(book.bytes).decode(coded).equals(text)).toBe(true)
    },
  )
})

test('the longest and least compressible texts fit', () => {
  const book = new PhraseCodec(latin1('\x01'))
  for (const fill of ['\xff', '\x02\x01']) {
    const text = Buffer.alloc(LONGEST_TEXT, fill, 'latin1')
    expect(book.decode(Buffer.from(book.encode(text))).equals(text)).toBe(true)
  }
})

test("a dictionary takes names and shared values, and none of a few callers' own", async () => {
  const sample = (who, i) => ({
    who,
    text: `OK\n\nX-Account\nacct-${who}\r{"holder":"${who} lovelace","iban":"DE${who.length}9370400","${who}@mail.example":${i},"region":"atlantis"}`,
  })
  const from = async (callerOf) =>
    (
      await train(
        Array.from({ length: 64 }, (_, i) => sample(callerOf(i), i)),
        async () => {},
      )
    ).toString()
  const alone = await from(() => 'ada')
  const dominant = await from((i) => (i < 56 ? 'ada' : `someone${i}`))
  for (const dictionary of [alone, dominant]) {
    expect(dictionary).toContain('"holder":"')
    expect(dictionary).not.toMatch(/ada|lovelace|DE39370400|someone/)
  }
  expect(alone).not.toContain('atlantis')
  expect(dominant).toContain('atlantis')
})

test('a record with any byte changed or missing is unreadable, not different', () => {
  const digests = { caller: 'a'.repeat(24), fingerprint: 'b'.repeat(24) }
  const record = encodeRecord({
    ...digests,
    format: 2,
    state: 'done',
    status: 201,
    startedAt: 1e12,
    payload: latin1('Created\n\r{"id":1}'),
  })
  expect(decodeRecord(record)).toMatchObject({ ...digests, status: 201 })
  holds(fc.nat(record.length - 1), fc.integer({ min: 1, max: 255 }), (at, flip) => {
    const damaged = Buffer.from(record)
    damaged[at] ^= flip
    expect(decodeRecord(damaged)).toBeUndefined()
    expect(decodeRecord(record.subarray(0, at))).toBeUndefined()
  })
})

test('notes come back whole from the start of any payload, past a tag that a later release adds', () => {
  const name = fc.oneof(
    fc.constantFrom('header.host', 'header.authorization'),
    fc.string({ unit: anyByte, minLength: 1, maxLength: 300 }),
  )
  const traits = fc.array(fc.tuple(name, fc.string()), { minLength: 1, maxLength: 50 })
  holds(traits, fc.constantFrom(undefined, '0a1b2c3d'), fc.uint8Array(), (traits, keyTag, rest) => {
    const marks = marksOf('key', traits)
    const payload = Buffer.concat([Buffer.of(99, 2, 0, 0), latin1(encodeNotes({ keyTag, marks })), rest])
    expect(decodeNotes(payload)).toEqual({ keyTag, marks })
    expect(notesLength(payload)).toBe(payload.length - rest.length)
    expect(differences(marks, marks)).toEqual([])
  })
})
