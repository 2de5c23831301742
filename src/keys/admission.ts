import type { Alarm } from '../base/alarm.js'
import { digest } from '../base/digest.js'
import { IN_PROGRESS, OVERLOADED, Problem } from '../base/problem.js'
import type { Answer } from '../records/answer.js'
import { fingerprintGuard, namesOf } from '../records/names.js'
import { decodeNotes, differences, marksOf } from '../records/notes.js'
import { type ClaimRecord, decodeRecord, type KeyRecord } from '../records/record.js'
import { callerGuard, type Identity } from '../request/identity.js'
import { NO_BYTES, type TakenGuard } from '../store/backend.js'
import type { ClaimConflict, EntryNames } from '../store/store.js'
import { Claim } from './claim.js'
import { isSameCaller } from './machine.js'
import { followRedirects, isRedirect } from './redirect.js'
import type { Client, Context, Operation } from './types.js'
import { alarmFor } from './wakeups.js'

/** Each round but the last means that the record changed under us, or a redirect was followed. */
const MOST_ROUNDS = 50
/** A guard whose holder is missing this often in a row was not just freed: it has outlived its record. */
const DANGLING_AFTER = 3
const LARGE_REPLAY = 64 * 1024

const KEY_REUSED = new Problem(
  'key-reused',
  'This key was used for a different request. Send the original request again, or use a new key for a new one.',
)
const CALLER_MISMATCH = new Problem(
  'caller-mismatch',
  'This key was used with other credentials or headers, so the request was neither run nor replayed. The first one ' +
    'may have run. Retry with its headers. To separate tenants, or to let a new token or signature get its replay, ' +
    'the operator can name the caller in one line of config, such as `caller: header.X-Tenant-Id`.',
)
const BLOCKED = new Problem(
  'outcome-unknown',
  'The first request with this key may have run, and its answer was lost. Do not send it under a new key. ' +
    'Ask the operator to resolve it, and quote the Oncegate-Id header.',
)

function unavailable(originalStatus?: number): Problem {
  const detail =
    'The request ran, but its answer cannot be replayed. Do not send it under a new key; look up its result.'
  return new Problem('response-unavailable', detail, { originalStatus })
}

/** Decides what a keyed request gets: its own claim, a replay or a refusal. */
export class Admission {
  private names: EntryNames
  /** The guards that stand for this very request, and stay with it wherever its record is. */
  private readonly requestGuards: string[]
  private passed: string[] = []
  private takenOver: Buffer | undefined
  private roundsLeft = MOST_ROUNDS
  private misses = 0
  private waiting: { until: number; alarm: Alarm; owner: string } | undefined

  constructor(
    private readonly context: Context,
    private readonly operation: Operation,
    private readonly identity: Identity,
    private readonly client: Client,
  ) {
    const { id, callerGuards } = identity
    const byFingerprint = callerGuards.length > 0 ? [fingerprintGuard(id, operation.fingerprint)] : []
    this.requestGuards = callerGuards.length > 0 ? [id, ...byFingerprint] : []
    this.names = [id, ...byFingerprint, ...callerGuards]
  }

  /** Undefined when the client has been dealt with. Refusals are thrown. */
  async claim(): Promise<Claim | undefined> {
    while (this.roundsLeft-- > 0) {
      const claim = new Claim(this.context, this.operation, this.names, this.takenOver)
      this.client.id = claim.id
      this.takenOver = undefined
      let conflict: ClaimConflict | 1
      try {
        conflict = await claim.take()
      } catch (error) {
        claim.recoverFrom(error)
        throw error
      }
      if (conflict === 1) return claim
      const answer = await ('heldBy' in conflict ? this.examineGuard(conflict) : this.examine(claim.id, conflict))
      if (answer) this.client.replay(answer)
      if (answer || this.client.gone) return undefined
    }
    throw IN_PROGRESS
  }

  private async examineGuard({ guard, heldBy }: TakenGuard): Promise<Answer | undefined> {
    if (this.passed.includes(heldBy)) return this.drop(guard)
    // A caller's guard that only points elsewhere stands for the caller's use of the key on another path.
    const isOtherPath = heldBy !== guard && !this.requestGuards.includes(guard)
    const bytes = await this.context.store.read(heldBy)
    if (bytes) this.misses = 0
    if (bytes) return this.examine(heldBy, bytes, isOtherPath ? guard : undefined)
    if (++this.misses < DANGLING_AFTER || heldBy === guard) return undefined
    if (!isOtherPath) throw CALLER_MISMATCH
    this.misses = 0
    return this.drop(guard)
  }

  /** Gives the answer to replay, or nothing when the claim is worth another try. */
  private async examine(id: string, bytes: Buffer, otherPathGuard?: string): Promise<Answer | undefined> {
    const { store, codec, leases, budget } = this.context
    const record = decodeRecord(bytes)
    if (!record) {
      const holder = store.backend.holderIn(bytes)
      if (holder) return this.moveTo(holder)
      throw id === this.names[0] ? unavailable() : CALLER_MISMATCH
    }

    if (record.state === 'waiting' && !(await leases.ownerIsAlive(record))) {
      // Its owner died before it could send anything.
      await store.settle(namesOf(id, record, codec), bytes, NO_BYTES, 0)
      return undefined
    }
    const isOwn = isSameCaller(record, this.identity)
    if (otherPathGuard && !isOwn) return this.stepAround(otherPathGuard)
    if (record.state === 'done' && isRedirect(record.status)) {
      const hop = await followRedirects(this.context, this.operation, { id, bytes, record })
      if (hop) this.passed.push(...hop.passed)
      if (hop) return this.moveTo(hop.id)
    }
    if (this.displaces(id, record)) {
      if (record.state !== 'done' && (await leases.ownerIsAlive(record))) throw IN_PROGRESS
      this.context.log.warn({ id }, 'key taken over from a request to another spelling of the path')
      this.takenOver = bytes
      return undefined
    }
    this.client.id = id
    if (!isOwn) {
      this.context.observer.callerDiffered(this.operation.route, id, () => this.differencesFrom(id, record))
      throw CALLER_MISMATCH
    }
    if (record.fingerprint !== this.operation.fingerprint) throw KEY_REUSED
    if (record.state !== 'done') return this.awaitOutcome(id, record, bytes)

    const answer = await codec.unpackAnswer(id, record)
    if (!answer) throw unavailable(record.status)
    const size = answer.body[0]?.length ?? 0
    if (size > LARGE_REPLAY && !budget.fits(Math.min(size, budget.limit / 2))) throw OVERLOADED
    return answer
  }

  private drop(guard: string): undefined {
    const [id, ...guards] = this.names
    this.names = [id, ...guards.filter((name) => name !== guard)]
  }

  /** Format 1 takes two callers for one if they differ only in headers that it ignores. The later one gets a spare name. */
  private stepAround(guard: string): undefined {
    const { id, caller } = this.identity
    if (guard === callerGuard(id, caller)) this.names = [...this.names, callerGuard(id, digest(`spare\n${caller}`))]
    this.drop(guard)
  }

  /** A stray's answer does not show that the real handler ran, so someone else's request may take its key over. */
  private displaces(id: string, record: KeyRecord): boolean {
    if (!record.isStray || !this.operation.route.doubtsStrays) return false
    if (record.state === 'done' && isRedirect(record.status)) return false
    const isSameTarget = this.identity.isStray && record.fingerprint === this.operation.fingerprint
    return !isSameTarget && Boolean(this.differencesFrom(id, record)?.length)
  }

  private moveTo(id: string): undefined {
    if (id !== this.names[0]) this.names = [id, ...this.requestGuards.filter((name) => name !== id)]
  }

  /** Undefined where the record cannot tell, as in format 1. */
  private differencesFrom(id: string, record: KeyRecord): string[] | undefined {
    const notes = this.context.codec.unpackNotes(id, record)
    if (record.format === 1 || (record.hasNotes && notes.length === 0)) return undefined
    return differences(decodeNotes(notes).marks, marksOf(this.identity.key, this.identity.traits))
  }

  private async awaitOutcome(id: string, record: ClaimRecord, bytes: Buffer): Promise<undefined> {
    const { store, leases, wakeups } = this.context
    const { route } = this.operation
    if (record.state !== 'waiting' && !(await leases.ownerIsAlive(record))) {
      if (route.onUnknown === 'retry') {
        this.takenOver = bytes
        return this.moveTo(id)
      }
      // The owner may have saved its answer and shut down since the record was read.
      const current = record.state === 'unknown' ? bytes : await store.read(id)
      if (current !== 0 && current.equals(bytes)) throw BLOCKED
      return
    }

    if (route.wait === 0) throw IN_PROGRESS
    this.waiting ??= { until: performance.now() + route.wait, alarm: alarmFor(this.client), owner: '' }
    const { until, alarm, owner } = this.waiting
    const left = Math.ceil(until - performance.now())
    if (left <= 0) throw IN_PROGRESS
    this.waiting.owner = record.owner
    await wakeups.untilEnd(record.owner, left, alarm, owner === record.owner)
    this.roundsLeft = MOST_ROUNDS
  }
}
