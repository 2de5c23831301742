import { hash } from 'node:crypto'
import { LRUCache } from 'lru-cache'
import type { Clock } from '../../base/clock.js'
import type { Store } from '../../store/store.js'
import type { Cipher } from '../cipher.js'
import { dictionaryName, dictionaryPointerName, MOST_DICTIONARIES } from '../names.js'
import { PhraseCodec } from './phrase-codec.js'

export interface Dictionary {
  /** Eight bytes of the content's hash, in hex. */
  id: string
  phrases: PhraseCodec
}

const VERSION = 1
/** Version, ID, and the encryption key's own ID or zeros. */
const HEAD = 17
const NOT_SEALED = '0'.repeat(16)

/** Dictionaries in the store, and each route's pointer to its current one. */
export class DictionaryStore {
  private readonly cache = new LRUCache<string, PhraseCodec>({ max: MOST_DICTIONARIES })
  private readonly loading = new Map<string, Promise<PhraseCodec | undefined>>()
  /** By entry name, those that this instance has written records with, and until when the store should hold them. */
  private readonly kept = new Map<string, { dictionary: Dictionary; expiresAt: number }>()
  private readonly writerId: string

  constructor(
    private readonly store: Store,
    private readonly cipher: Cipher | undefined,
    private readonly clock: Clock,
  ) {
    this.writerId = cipher?.writerId ?? NOT_SEALED
  }

  /** The writing key is part of the ID, so that no new record depends on a key that is being retired. */
  name(phrases: PhraseCodec): Dictionary {
    return { id: idOf(this.writerId, phrases.bytes), phrases }
  }

  /** Makes the dictionary last `ttl` or longer. False when another one has its place. */
  async extendTtl(dictionary: Dictionary, ttl: number): Promise<boolean> {
    const [name, value] = [dictionaryName(dictionary.id), this.encode(dictionary)]
    const expiresAt = Math.max(this.clock.monotonic() + ttl, this.kept.get(name)?.expiresAt ?? 0)
    this.cache.set(dictionary.id, dictionary.phrases)
    const isKept = await this.store.extendTtl(name, value.subarray(0, HEAD), value, ttl)
    if (isKept) this.kept.set(name, { dictionary, expiresAt })
    return isKept
  }

  /** For a store that may have lost them. */
  async writeBack(mayHaveLost: (name: string) => boolean): Promise<void> {
    for (const [name, { dictionary, expiresAt }] of [...this.kept]) {
      const ttl = Math.floor(expiresAt - this.clock.monotonic())
      if (ttl <= 0 || !mayHaveLost(name)) continue
      // Only the first works in a full store, and only the second lengthens a life.
      await this.store.restore([name], this.encode(dictionary), ttl, 0)
      await this.extendTtl(dictionary, ttl)
    }
  }

  cached(id: string): PhraseCodec | undefined {
    return this.cache.get(id)
  }

  /** Undefined unless the store holds exactly this dictionary. */
  load(id: string): Promise<PhraseCodec | undefined> {
    const loading = this.loading.get(id) ?? this.fetch(id).finally(() => this.loading.delete(id))
    this.loading.set(id, loading)
    return loading
  }

  async recommended(route: string): Promise<Dictionary | undefined> {
    const id = await this.store.read(dictionaryPointerName(this.writerId, route))
    const phrases = id && (await this.load(id.toString()))
    return phrases ? this.name(phrases) : undefined
  }

  async recommend(route: string, { id }: Dictionary, ttl: number): Promise<void> {
    await this.store.set(dictionaryPointerName(this.writerId, route), Buffer.from(id), ttl)
  }

  private encode({ id, phrases }: Dictionary): Buffer {
    const head = [Buffer.of(VERSION), Buffer.from(id + this.writerId, 'hex')]
    return Buffer.concat([...head, this.cipher?.seal(phrases.bytes, id) ?? phrases.bytes])
  }

  private async fetch(id: string): Promise<PhraseCodec | undefined> {
    const stored = await this.store.read(dictionaryName(id))
    if (!stored || stored[0] !== VERSION) return undefined
    const writerId = stored.toString('hex', 9, HEAD)
    const rest = stored.subarray(HEAD)
    const bytes = writerId === NOT_SEALED ? Buffer.from(rest) : this.cipher?.open(rest, id)
    if (!bytes || idOf(writerId, bytes) !== id) return undefined
    const phrases = new PhraseCodec(bytes)
    this.cache.set(id, phrases)
    return phrases
  }
}

function idOf(writerId: string, bytes: Buffer): string {
  return hash('sha256', Buffer.concat([Buffer.from(writerId), bytes]), 'hex').slice(0, 16)
}
