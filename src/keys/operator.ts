import { STATUS_CODES } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { serializeAnswer } from '../records/answer.js'
import type { Details } from '../records/codec.js'
import { namesOf } from '../records/names.js'
import { decodeNotes } from '../records/notes.js'
import { decodeRecord, type KeyRecord } from '../records/record.js'
import { KEY_TAG_CHARS, keyDigest } from '../request/identity.js'
import { HEAD_BYTES, type StoreError, VACATED, VACATED_TTL } from '../store/backend.js'
import type { EntryNames } from '../store/store.js'
import type { Context } from './types.js'

export const ID = /^[\da-f]{24}$/
const DAY = 86_400_000
const READ_AT_ONCE = 250

/** `stored` has an answer to replay; `done` ran, and has none. */
export type KeyState = 'waiting' | 'running' | 'unknown' | 'stored' | 'done' | 'unreadable'

export interface KeyInfo {
  id: string
  state: KeyState
  key?: string
  method?: string
  path?: string
  route?: string
  startedAt?: string
  deadlineAt?: string
  locks?: string[]
  /** Why the outcome is unknown, if the request's gateway could say. */
  reason?: string
  status?: number
}

export interface Filter {
  unknown?: boolean
  key?: string
  route?: string
  /** Milliseconds before now. */
  since?: number
}

export interface Resolution {
  force?: boolean
  dryRun?: boolean
  /** With an answer, the request ran. Without, it did not. */
  answer?: { status: number; body: Buffer; contentType?: string }
  /** For the audit line. */
  by: string
}

export interface Resolved {
  id: string
  ok: boolean
  result: string
}

interface Examined {
  info: KeyInfo
  bytes: Buffer
  record?: KeyRecord
  details?: Details
}

/** What the `keys` command and the admin API can do. */
export class Operator {
  constructor(private readonly context: Pick<Context, 'store' | 'codec' | 'leases' | 'log'>) {}

  /** In pages, in no order. */
  async *list(filter: Filter): AsyncIterable<KeyInfo[]> {
    const listed = new Set<string>()
    for await (const names of this.context.store.backend.names()) {
      const found = await inChunks(
        names.filter((name) => ID.test(name)),
        (id) => this.examine(id, filter.unknown),
      )
      const infos = found.flatMap((one) =>
        one && matches(one.info, filter) && this.hasKey(one, filter.key) ? [one.info] : [],
      )
      // A scan may repeat a name. Remembering every finished key would take too much memory.
      yield infos.filter(({ id, status }) => status !== undefined || listed.size < listed.add(id).size)
    }
  }

  async show(id: string): Promise<KeyInfo | undefined> {
    return ID.test(id) ? (await this.examine(id))?.info : undefined
  }

  resolve(ids: string[], resolution: Resolution): Promise<Resolved[]> {
    return inChunks([...new Set(ids)], async (id) => {
      const refusal = await this.resolveOne(id, resolution).catch(
        (error: Error) => `the store failed: ${error.message}`,
      )
      const verb = resolution.answer ? 'completed' : 'released'
      return { id, ok: !refusal, result: refusal ?? (resolution.dryRun ? `would be ${verb}` : verb) }
    })
  }

  /** A finished record keeps only the start of its key's digest. */
  private hasKey({ info, record }: Examined, key: string | undefined): boolean {
    if (key === undefined) return true
    if (info.key !== undefined) return info.key === key
    const notes = record && decodeNotes(this.context.codec.unpackNotes(info.id, record))
    return keyDigest(key).startsWith(notes?.keyTag ?? info.id.slice(0, KEY_TAG_CHARS))
  }

  /** Gives the reason for a refusal. */
  private async resolveOne(id: string, resolution: Resolution): Promise<string | undefined> {
    const { store, codec, log } = this.context
    const { answer, force = false, by } = resolution
    const found = ID.test(id) ? await this.examine(id) : undefined
    if (!found) return 'no such key'
    const { info, bytes, record, details } = found
    if (answer && !record) return 'its record is unreadable, so no retry could be matched to an answer'
    // A finished record does not say how long it is kept, and a new one might expire sooner.
    if (answer && record?.state === 'done') return 'it is known to have run, and its record cannot be replaced'
    if (record?.sealed && record.state !== 'done' && !details) {
      return 'its record is encrypted. Give the config that has its encryption key'
    }
    const objection = force ? undefined : objectionTo(info, Boolean(answer))
    if (objection) return `${objection}. Use force if you are sure`
    if (resolution.dryRun) return undefined

    let replacement = VACATED
    if (answer && record) {
      const { status, body, contentType } = answer
      const headers = status === 204 ? [] : ['Content-Length', String(body.length)]
      if (contentType) headers.unshift('Content-Type', contentType)
      const plain = serializeAnswer({ status, reason: STATUS_CODES[status] ?? '', headers, body: [body], next: '' })
      replacement = await codec.packResult({ ...record, id, notes: codec.unpackNotes(id, record) }, status, plain)
    }
    const isClaim = record && record.state !== 'done'
    const action = answer ? 'complete' : 'release'
    const audit = { audit: true, action, by, force, ...info, status: answer?.status }
    // Only the head is compared: it holds the owner and the state, and a stored answer may be large.
    const head = bytes.subarray(0, HEAD_BYTES)
    const names: EntryNames = record ? namesOf(id, record, codec) : [id]
    // Retries of a completed key must not run sooner than they could have while it was unknown.
    const settle = (): Promise<0 | 1> =>
      answer
        ? store.replace(names, head, replacement, details?.ttl ?? DAY)
        : store.settle(names, head, replacement, VACATED_TTL)
    const isSettled = await persist(settle).catch((error: StoreError) => {
      if (error.maybeWritten) log.warn(audit, `key may have been ${action}d`)
      throw error
    })
    if (!isSettled) return 'it changed just now. Look at it again'
    log.warn(audit, `key ${action}d`)
    const locks = details?.locks.map((lock) => lock.id) ?? []
    if (isClaim && locks.length > 0) await persist(() => store.unlock(locks, record.owner))
    return undefined
  }

  private async examine(id: string, onlyUnknown = false): Promise<Examined | undefined> {
    const { store, codec, leases } = this.context
    const bytes = await store.read(id)
    if (!bytes || store.backend.holderIn(bytes)) return undefined
    const record = decodeRecord(bytes)
    if (!record) return { info: { id, state: 'unreadable' }, bytes }
    if (record.state === 'done' && onlyUnknown) return undefined
    const startedAt = new Date(record.startedAt).toISOString()
    if (record.state === 'done') {
      return {
        info: { id, state: record.hasAnswer ? 'stored' : 'done', startedAt, status: record.status },
        bytes,
        record,
      }
    }
    const ownerIsAlive = await leases.ownerIsAlive(record)
    if (!ownerIsAlive && record.state === 'waiting') return undefined
    const details = codec.unpackDetails(id, record)
    const { key, method, path, route, locks } = details ?? {}
    const state = ownerIsAlive ? record.state : 'unknown'
    const deadlineAt = new Date(record.until).toISOString()
    const [labels, reason] = [locks?.map(({ label }) => label), details?.reason || undefined]
    const info = { id, state, key, method, path, route, startedAt, deadlineAt, locks: labels, reason }
    return { info, bytes, record, details }
  }
}

function objectionTo({ state, deadlineAt = '' }: KeyInfo, isCompletion: boolean): string | undefined {
  if (state === 'waiting' || state === 'running') return `it is still ${state}`
  if (state !== 'unknown') return 'it is known to have run'
  if (!isCompletion && Date.parse(deadlineAt) > Date.now()) {
    return `the upstream may be working on it until its deadline, ${deadlineAt}`
  }
  return undefined
}

function matches(info: KeyInfo, { unknown, route, since }: Filter): boolean {
  if (unknown && info.state !== 'unknown') return false
  if (route !== undefined && info.route !== route && info.route?.split(' ')[1] !== route) return false
  return since === undefined || Date.parse(info.startedAt ?? '') >= Date.now() - since
}

/** Once a record is replaced its locks cannot be found again, so a hiccup of the store must not stop the job halfway. */
async function persist<T>(write: () => Promise<T>, tries = 4): Promise<T> {
  try {
    return await write()
  } catch (error) {
    if (tries === 1) throw error
    await sleep(500)
    return persist(write, tries - 1)
  }
}

async function inChunks<T>(ids: string[], work: (id: string) => Promise<T>): Promise<T[]> {
  const results: T[] = []
  for (let i = 0; i < ids.length; i += READ_AT_ONCE) {
    results.push(...(await Promise.all(ids.slice(i, i + READ_AT_ONCE).map(work))))
  }
  return results
}
