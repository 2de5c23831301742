import { ALPHABETS, type Alphabet, END, ESCAPE, LONGEST_CODE, PRICES } from './alphabets.js'
import { Trie } from './trie.js'

export const MOST_PHRASES = 1024
export const LONGEST_TEXT = 8192
export const SEPARATOR = '\0'

const KIND_BITS = 3
const STEP_BITS = 4
const INDEX_BITS = 10
/** An alphabet is chosen on this much of a value, whose price must fit in ten bits. */
const PREVIEW = 48

// Both directions work in these two buffers, whose slack lets them move four bytes at a time.
const text = Buffer.alloc(LONGEST_TEXT + 8)
const code = Buffer.alloc(LONGEST_TEXT * 6)
const textView = viewOf(text)
const codeView = viewOf(code)

/**
 * Codes an answer as the dictionary's phrases and the values between them. On answers this small, LZ4 spends three
 * bytes on each match and cannot shrink an ID, and deflate costs more time than all the rest of a request.
 *
 * The bits, most significant first: the text's length in 16; then in turn a value and a phrase, until it is whole.
 * A value is 3 bits for its alphabet, or 0 if it is empty, then its codes up to END. A phrase is 4 bits for the step
 * from the previous one, or 0 and 10 bits for its index.
 */
export class PhraseCodec {
  private readonly words: DataView
  /** Where each phrase starts, and where one more would. */
  private readonly starts: Int32Array
  private trie: Trie | undefined

  /** `bytes` holds the phrases in their usual order, with SEPARATOR between them. */
  constructor(readonly bytes: Buffer) {
    const starts = [0]
    for (let at = bytes.indexOf(0); at >= 0; at = bytes.indexOf(0, at + 1)) starts.push(at + 1)
    this.starts = Int32Array.from([...starts, bytes.length + 1])
    this.words = viewOf(Buffer.concat([bytes], bytes.length + 4))
  }

  /** `plain` has at most LONGEST_TEXT bytes. The result is valid until any codec is next used. */
  encode(plain: Buffer): Buffer {
    this.trie ??= new Trie(this.words, this.starts)
    const { trie } = this
    const { roots } = trie
    const { length } = plain
    text.set(plain)
    let bit = put(0, length, 16)
    let previous = -1
    let valueStart = 0
    for (let at = 0; at < length; ) {
      const index = roots[text[at] as number] === undefined ? -1 : trie.longest(textView, at, length)
      if (index < 0) {
        at++
        continue
      }
      bit = putValue(bit, valueStart, at)
      const step = index - previous
      bit = step > 0 && step < 1 << STEP_BITS ? put(bit, step, STEP_BITS) : put(bit, index, STEP_BITS + INDEX_BITS)
      previous = index
      valueStart = at = trie.end
    }
    if (valueStart < length) bit = putValue(bit, valueStart, length)
    return code.subarray(0, (bit + 7) >> 3)
  }

  decode(coded: Buffer): Buffer {
    const { words, starts } = this
    code.set(coded)
    const length = peek(0, 16)
    let bit = 16
    let index = -1
    for (let at = 0; at < length; ) {
      const kind = peek(bit, KIND_BITS)
      bit += KIND_BITS
      if (kind > 0) {
        const { symbolAt } = ALPHABETS[kind - 1] as Alphabet
        while (at < length) {
          const entry = symbolAt[peek(bit, LONGEST_CODE)] as number
          bit += entry & 31
          if (entry >> 5 < END) {
            text[at++] = entry >> 5
          } else if (entry >> 5 === ESCAPE) {
            text[at++] = peek(bit, 8)
            bit += 8
          } else break
        }
        if (at === length) break
      }
      const step = peek(bit, STEP_BITS)
      index = step > 0 ? index + step : peek(bit + STEP_BITS, INDEX_BITS)
      bit += step > 0 ? STEP_BITS : STEP_BITS + INDEX_BITS
      let from = starts[index] as number
      const end = at + (starts[index + 1] as number) - 1 - from
      if (!(end > at && end <= length)) throw new Error('the answer does not fit its dictionary')
      for (; at < end; at += 4, from += 4) textView.setInt32(at, words.getInt32(from, true), true)
      at = end
    }
    return Buffer.from(text.subarray(0, length))
  }
}

function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
}

/** Writes up to 24 bits, and zeros after them. Gives the next position. */
function put(bit: number, value: number, width: number): number {
  const used = bit & 7
  const kept = ((code[bit >> 3] as number) & (0xff00 >> used)) << 24
  codeView.setInt32(bit >> 3, kept | (value << (32 - used - width)))
  return bit + width
}

function peek(bit: number, width: number): number {
  return (codeView.getInt32(bit >> 3) << (bit & 7)) >>> (32 - width)
}

function putValue(start: number, from: number, to: number): number {
  if (from === to) return put(start, 0, KIND_BITS)
  const kind = cheapestAlphabet(from, Math.min(to, from + PREVIEW))
  const { codeOf } = ALPHABETS[kind] as Alphabet
  let bit = put(start, kind + 1, KIND_BITS)
  // `put`, with the latest bits kept at hand instead of read back.
  let recent = (code[bit >> 3] as number) >> (8 - (bit & 7))
  for (let at = from; at < to; at++) {
    const entry = codeOf[text[at] as number] as number
    const width = entry & 31
    recent = (recent << width) | (entry >> 5)
    codeView.setInt32(bit >> 3, recent << (32 - (bit & 7) - width))
    bit += width
  }
  const end = codeOf[END] as number
  return put(bit, end >> 5, end & 31)
}

/** Prices three alphabets with each addition. */
function cheapestAlphabet(from: number, to: number): number {
  let low = 0
  let high = 0
  for (let at = from; at < to; at++) {
    low += PRICES[2 * (text[at] as number)] as number
    high += PRICES[2 * (text[at] as number) + 1] as number
  }
  let best = 1 << 20
  for (let i = 0; i < 3; i++) {
    best = Math.min(best, (((low >> (10 * i)) & 1023) << 3) | i, (((high >> (10 * i)) & 1023) << 3) | (i + 3))
  }
  return best & 7
}
