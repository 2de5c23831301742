import { compressSync } from 'lz4-napi'
import type { Clock } from '../../base/clock.js'
import { digest } from '../../base/digest.js'
import type { Route } from '../../config/types.js'
import { StoreError } from '../../store/backend.js'
import type { Report } from '../../telemetry/events.js'
import type { Dictionary, DictionaryStore } from './dictionary-store.js'
import { LONGEST_TEXT, PhraseCodec, SEPARATOR } from './phrase-codec.js'
import { type Sample, train } from './train.js'

const SAMPLES = 64
const SAMPLE_BYTES = 4096
/** Bounds the samples in memory. Other routes wait, or take the place of one that has been slow to fill. */
const ROUTES_AT_ONCE = 64
const SLOW_MS = 60_000
const MOST_BETWEEN_TRAININGS = 200_000
/** A dictionary in use is written again this often, which also restores one that the store has lost. */
const RENEW_MS = 5000
/** It is trusted this long after a renewal, and made to outlive its newest record by more than that. */
const TRUST_MS = 10 * 60_000
const MARGIN_MS = 60 * 60_000
const NEVER = Number.NEGATIVE_INFINITY

interface Sampling {
  since: number
  samples: Sample[]
}

interface Progress {
  current: Dictionary | undefined
  renewedAt: number
  busy: boolean
  answers: number
  nextTraining: number
}

/** Gives each route a dictionary: the one that other instances use, or a clearly better one from its answers. */
export class Trainer {
  private readonly progress = new Map<Route, Progress>()
  private readonly samples = new Map<Route, Sampling>()

  constructor(
    private readonly dictionaries: DictionaryStore,
    private readonly clock: Clock,
    private readonly report: Report,
  ) {}

  /** Notes an answer, and gives a dictionary that is certain to outlive its record. */
  dictionaryFor(route: Route, who: string | undefined, answer: Buffer): Dictionary | undefined {
    if (answer.length > LONGEST_TEXT) return undefined
    let progress = this.progress.get(route)
    if (!progress) {
      progress = { current: undefined, renewedAt: NEVER, busy: false, answers: 0, nextTraining: 0 }
      this.progress.set(route, progress)
      this.runExclusive(progress, async (own) =>
        this.adopt(route, own, await this.dictionaries.recommended(route.name)),
      )
    }
    if (++progress.answers > progress.nextTraining) this.sample(route, progress, who, answer)
    if (!progress.current) return undefined
    const age = this.clock.monotonic() - progress.renewedAt
    if (age > RENEW_MS) this.runExclusive(progress, (own) => this.adopt(route, own, own.current))
    return age < TRUST_MS ? progress.current : undefined
  }

  /** The store may have come back empty. */
  distrust(): void {
    for (const progress of this.progress.values()) progress.renewedAt = NEVER
  }

  private sample(route: Route, progress: Progress, who: string | undefined, answer: Buffer): void {
    const sampling = this.samplingOf(route)
    if (!sampling) return
    const { samples } = sampling
    const user = who && route.callersAreUsers ? digest(who) : ''
    if (samples.length < SAMPLES) samples.push({ who: user, text: answer.toString('latin1', 0, SAMPLE_BYTES) })
    if (samples.length < SAMPLES || progress.busy) return
    this.samples.delete(route)
    progress.nextTraining = progress.answers + Math.min(progress.answers * 8, MOST_BETWEEN_TRAININGS)
    this.runExclusive(progress, () => this.train(route, progress, samples))
  }

  private samplingOf(route: Route): Sampling | undefined {
    if (!this.samples.has(route)) {
      const [oldest] = this.samples
      if (oldest && this.samples.size >= ROUTES_AT_ONCE) {
        if (this.clock.monotonic() - oldest[1].since < SLOW_MS) return undefined
        this.samples.delete(oldest[0])
      }
      this.samples.set(route, { since: this.clock.monotonic(), samples: [] })
    }
    return this.samples.get(route)
  }

  private async train(route: Route, progress: Progress, samples: Sample[]): Promise<void> {
    let phrases = new PhraseCodec(await train(samples, this.clock.endOfTurn))
    const known = (await this.dictionaries.recommended(route.name)) ?? progress.current
    const cost = (code: (text: Buffer) => Buffer): number =>
      samples.reduce((sum, { text }) => sum + code(Buffer.from(text, 'latin1')).length, 0)
    const toBeat = cost((text) => known?.phrases.encode(text) ?? compressSync(text))
    if (cost((text) => phrases.encode(text)) > 0.92 * toBeat) return this.adopt(route, progress, known)
    for (let tries = 0; tries < 8; tries++) {
      await this.adopt(route, progress, this.dictionaries.name(phrases))
      if (progress.current?.phrases === phrases) return
      // Other content has another ID, and so another chance of a free place.
      phrases = new PhraseCodec(Buffer.concat([phrases.bytes, Buffer.from(SEPARATOR)]))
    }
  }

  private async adopt(route: Route, progress: Progress, dictionary: Dictionary | undefined): Promise<void> {
    if (!dictionary) return
    const now = this.clock.monotonic()
    const isRenewal = dictionary.id === progress.current?.id
    if (!(await this.dictionaries.extendTtl(dictionary, route.ttl + MARGIN_MS))) {
      if (isRenewal) progress.current = undefined
      return
    }
    progress.current = dictionary
    progress.renewedAt = now
    if (!isRenewal) await this.dictionaries.recommend(route.name, dictionary, route.ttl + MARGIN_MS)
  }

  /** One job at a time for each route. A failed one costs only some compression. */
  private runExclusive(progress: Progress, job: (progress: Progress) => Promise<void>): void {
    if (progress.busy) return
    progress.busy = true
    job(progress)
      .catch((error) => error instanceof StoreError || this.report({ type: 'bug', error }))
      .finally(() => {
        progress.busy = false
      })
  }
}
