import { HEAD_END, LINES_BEFORE_HEADERS } from '../answer.js'
import { MOST_PHRASES, SEPARATOR } from './phrase-codec.js'
import { describesServer, isCommonText } from './vocabulary.js'

export interface Sample {
  /** A digest of the user, or empty where users cannot be told apart. */
  who: string
  /** The start of a serialized answer, one byte in each character. */
  text: string
}

/** A name or a value, with the punctuation before it. */
interface Token {
  lead: string
  text: string
  isName: boolean
  /** The value of a header that says nothing about a user. */
  isImpersonal?: boolean
}

const LARGEST_DICTIONARY = 16_384
const FEWEST_ANSWERS = 4
const FEWEST_CALLERS = 4
const TOKEN = /([\n\r"<>{}[\],&=]*)([^\n\r"<>{}[\],&=]*)/g
/** Words, not an ID or an address used as a member name. */
const NAME = /^[@$_]?[a-z]+\d?(?:[_-][a-z]+\d?)*$/i
/** Times are alike in a sample only because it was taken in a moment. */
const TIME = /\d\d:|\d{9}/

/**
 * Builds a dictionary from what the samples share: names, and the values or starts of values that several
 * callers received. It calls `pause` between samples, so that requests keep moving.
 */
export async function train(samples: Sample[], pause: () => Promise<void>): Promise<Buffer> {
  const tokenized: Token[][] = []
  const seen = new Map<string, { answers: number; last: Sample; callers: Set<string> }>()
  for (const sample of samples) {
    const tokens = tokenize(sample.text)
    tokenized.push(tokens)
    for (const start of tokens.flatMap(({ text }) => startsOf(text))) {
      const count = seen.get(start)
      if (!count) seen.set(start, { answers: 1, last: sample, callers: new Set([sample.who]) })
      else if (count.last !== sample)
        seen.set(start, { answers: count.answers + 1, last: sample, callers: count.callers.add(sample.who) })
    }
    await pause()
  }

  const enoughCallers = Math.max(FEWEST_CALLERS, new Set(samples.map(({ who }) => who)).size / 10)
  const sharedPart = ({ text, isName, isImpersonal }: Token): string =>
    startsOf(text).findLast((start) => {
      const { answers = 0, callers } = seen.get(start) ?? {}
      if (answers < FEWEST_ANSWERS || TIME.test(start)) return false
      return (
        (callers?.size ?? 0) >= enoughCallers || isImpersonal || (isName && NAME.test(start)) || isCommonText(start)
      )
    }) ?? ''

  // A phrase runs from the end of one value into the next: the stem `","currency":"`, and the ending `usd`.
  const endings = new Map<string, Set<string>>()
  for (const tokens of tokenized) {
    let stem = ''
    for (const [i, token] of tokens.entries()) {
      const shared = sharedPart(token)
      stem += token.lead
      if (shared === token.text && (token.isName || shared === ':') && i < tokens.length - 1) {
        stem += shared
        continue
      }
      endings.set(stem, (endings.get(stem) ?? new Set([''])).add(shared))
      stem = ''
    }
    await pause()
  }
  const phrases = new Set([...endings].flatMap(([stem, all]) => [...all].map((ending) => stem + ending)))
  const usable = [...phrases].filter((phrase) => phrase.length > 2 && !phrase.includes(SEPARATOR))
  return Buffer.from(usable.slice(0, MOST_PHRASES).join(SEPARATOR).slice(0, LARGEST_DICTIONARY), 'latin1')
}

function tokenize(answer: string): Token[] {
  const headEnd = answer.indexOf(HEAD_END)
  const lines = (headEnd < 0 ? answer : answer.slice(0, headEnd)).split('\n')
  const tokens = lines.map(
    (text, i): Token => ({
      lead: i ? '\n' : '',
      text,
      isName: i >= LINES_BEFORE_HEADERS && i % 2 === 0,
      isImpersonal: i > LINES_BEFORE_HEADERS && i % 2 === 1 && describesServer(lines[i - 1] as string),
    }),
  )
  const body = headEnd < 0 ? '' : answer.slice(headEnd)
  for (const { 0: whole, 1: lead = '', 2: text = '', index } of body.matchAll(TOKEN)) {
    tokens.push({ lead, text, isName: body.startsWith('":', index + whole.length) || lead.endsWith('<') })
  }
  return tokens
}

/** The text up to each of its first separators, then all of it: `ch_` and `ch_3Nk`. */
function startsOf(text: string): string[] {
  const starts: string[] = []
  for (const { index } of text.slice(0, -1).matchAll(/[ -/:-@[-`{-~]/g)) {
    if (starts.push(text.slice(0, index + 1)) === 8) break
  }
  return [...starts, text]
}
