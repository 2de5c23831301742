import { withoutHeader } from '../base/headers.js'
import { IN_PROGRESS } from '../base/problem.js'
import { type Answer, serializeAnswer } from '../records/answer.js'
import type { Subject } from '../records/codec.js'
import { encodeNotes, marksOf } from '../records/notes.js'
import { type ClaimState, FORMAT, ownerPrefix } from '../records/record.js'
import { type Identity, KEY_TAG_CHARS, keyDigest } from '../request/identity.js'
import { NO_BYTES, StoreError, VACATED, VACATED_TTL } from '../store/backend.js'
import type { Write } from '../store/retry-queue.js'
import type { ClaimConflict, EntryNames } from '../store/store.js'
import type { Context, Operation } from './types.js'

/** One attempt to own a key, and the writes that end it. */
export class Claim implements Subject {
  readonly format = FORMAT
  readonly id: string
  readonly owner: string
  readonly caller: string
  readonly fingerprint: string
  readonly hasGuards: boolean
  readonly isStray: boolean
  readonly notes: Buffer
  /** When the latest write was sent. */
  startedAt = 0
  private readonly identity: Identity
  private written = NO_BYTES
  /** What a freed key goes back to: nothing, or the marker of an operator's release. */
  private whenFree = NO_BYTES

  /** `takenOver` is the record that this claim replaces, and that comes back if the request does not run. */
  constructor(
    private readonly context: Context,
    private readonly operation: Operation,
    private readonly names: EntryNames,
    private readonly takenOver?: Buffer,
  ) {
    this.identity = operation.identity as Identity
    const { key, caller, who, traits, isStray } = this.identity
    this.id = names[0]
    this.owner = context.leases.newOwner()
    this.caller = caller
    this.fingerprint = operation.fingerprint
    this.hasGuards = names.length > 1
    this.isStray = isStray
    const idShowsKey = !key || (who === undefined && this.id === this.identity.id)
    this.notes = encodeNotes({
      keyTag: idShowsKey ? undefined : keyDigest(key).slice(0, KEY_TAG_CHARS),
      marks: who === undefined || isStray ? marksOf(key, traits) : [],
    })
  }

  /**
   * While it waits for locks the claim is `waiting`, which reads as free if this instance dies. A takeover never
   * is, because the attempt before it may have run.
   */
  take(): Promise<ClaimConflict | 1> {
    const { resources, route } = this.operation
    if (resources.length === 0) return this.put('running', route.deadline, this.takenOver)
    if (this.takenOver) return this.put('running', route.lockWait + route.deadline, this.takenOver)
    return this.put('waiting', route.lockWait)
  }

  /** Once the locks are granted. */
  async start(): Promise<void> {
    const started = await this.put('running', this.operation.route.deadline, ownerPrefix(this.written)).catch(
      (error) => {
        this.recoverFrom(error)
        throw error
      },
    )
    // This instance was silent for too long, and a retry has the key now.
    if (started !== 1) throw IN_PROGRESS
  }

  /** Just before the request is sent. From then on the claim must come back if the store loses it. */
  remember(): void {
    this.context.memory?.running(this.owner, this.names, this.written, this.operation.route.unknownTtl, this.startedAt)
  }

  /** After a write of the claim has failed. */
  recoverFrom(error: unknown): void {
    if (error instanceof StoreError && error.maybeWritten) this.context.retries.undo(this.freeing())
  }

  /** It did not run. */
  free(): Promise<void> {
    const { memory, retries } = this.context
    if (!this.takenOver) memory?.freed(this.owner, this.names, ownerPrefix(this.written))
    return retries.write(this.freeing())
  }

  leaveUnknown(reason: string): Promise<void> {
    const { route, method, path } = this.operation
    const { log, observer, retries } = this.context
    observer.leftUnknown(route)
    log.warn({ id: this.id, method, path, route: route.name, reason }, 'outcome unknown')
    const record = this.encode('unknown', route.deadline, reason)
    return retries.write({ attempt: () => this.settle(record, route.unknownTtl) })
  }

  /** It ran. Without an answer, retries learn only the status. */
  finish(status: number, answer?: Answer): Promise<void> {
    const { route } = this.operation
    const { codec, trainer, retries, observer, log } = this.context
    if (answer && !route.replayCookies) answer.headers = withoutHeader(answer.headers, 'set-cookie')
    const plain = answer && serializeAnswer(answer)
    // A redirect's record may have to last longer than its route's dictionary.
    const dictionary = plain && !answer.next ? trainer.dictionaryFor(route, this.identity.who, plain) : undefined
    let standalone: Buffer | Promise<Buffer> | undefined
    const attempt = async (isRetry: boolean): Promise<void> => {
      // The outage may have taken the dictionary with it.
      if (isRetry) standalone ??= codec.packResult(this, status, plain)
      const packed = standalone ?? codec.packResult(this, status, plain, dictionary)
      const record = packed instanceof Promise ? await packed : packed
      if (await this.settle(record, route.ttl)) observer.stored(route, plain?.length ?? 0, record.length)
      else if (!isRetry)
        log.warn({ id: this.id, status }, 'answer not stored: an operator or a retry replaced the claim')
    }
    return retries.write({ attempt, bytes: plain?.length ?? 1 })
  }

  private freeing(): Write {
    const ttl = this.takenOver ? this.operation.route.unknownTtl : VACATED_TTL
    return { attempt: () => this.settle(this.takenOver ?? this.whenFree, ttl) }
  }

  private async put(state: ClaimState, duration: number, replacing?: Buffer): Promise<ClaimConflict | 1> {
    this.startedAt = Date.now()
    this.written = this.encode(state, duration, '')
    const result = await this.context.store.claim(this.names, this.written, this.operation.route.unknownTtl, replacing)
    if (result !== 2) return result
    this.whenFree = VACATED
    return 1
  }

  private encode(state: ClaimState, duration: number, reason: string): Buffer {
    const { route, method, path, resources: locks } = this.operation
    const guards = this.names.slice(1)
    const details = { key: this.identity.key, method, path, route: route.name, ttl: route.ttl, locks, guards, reason }
    return this.context.codec.packClaim(this, state, this.startedAt + duration, details)
  }

  private async settle(value: Buffer, ttl: number): Promise<0 | 1> {
    const expiresAt = Date.now() + ttl
    const result = await this.context.store.settle(this.names, ownerPrefix(this.written), value, ttl)
    if (value !== this.whenFree) this.context.memory?.ended(this.owner, this.names, value, expiresAt, this.startedAt)
    this.context.wakeups.closed(this.owner)
    return result
  }
}
