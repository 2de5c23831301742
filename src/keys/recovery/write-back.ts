import { decodeHead, encodeRecord, type KeyRecord } from '../../records/record.js'
import { FENCE_NAME, NO_BYTES, StoreError, VACATED } from '../../store/backend.js'
import type { Store } from '../../store/store.js'
import { supersedes } from '../machine.js'
import type { JournalEntry } from './journal.js'
import type { Memory } from './memory.js'

const AT_ONCE = 500

/** A write that is safe to repeat. */
export type Step = () => Promise<unknown>

/** One pass over what this instance remembers, which puts back whatever the store lacks. */
export class WriteBack {
  /** Keys that were missing or out of date. */
  restored = 0
  /** Grants that were missing. */
  grants = 0
  /** Owners whose key an operator has resolved, and whose locks with it. */
  private readonly resolved = new Set<string>()
  /** Keys that another owner's claim held. If the store had only lost its release, that owner will now free it. */
  private readonly contested: Step[] = []

  constructor(
    private readonly store: Store,
    private readonly memory: Memory,
    private readonly mayHaveLost: (name: string) => boolean,
  ) {}

  /** Each batch must have succeeded before the next is taken. */
  *batches(): Iterable<Step[]> {
    for (const steps of [this.undoings(), this.records(), this.liveGrants()]) {
      let batch: Step[] = []
      for (const step of steps) {
        if (batch.length === AT_ONCE) {
          yield batch
          batch = []
        }
        batch.push(step)
      }
      yield batch
    }
  }

  /** For when the other instances have written back too. */
  secondLook(): Step[] {
    return this.contested.splice(0)
  }

  private *undoings(): Iterable<Step> {
    const { store, memory, mayHaveLost } = this
    for (const undoing of [...memory.undoings]) {
      if (!mayHaveLost('ids' in undoing ? FENCE_NAME : undoing.names[0])) continue
      yield 'ids' in undoing
        ? () => store.unlock(undoing.ids, undoing.owner)
        : () => store.settle(undoing.names, Buffer.from(undoing.ownerPrefix, 'latin1'), NO_BYTES, 0)
    }
  }

  private *records(): Iterable<Step> {
    const { claims, journal } = this.memory
    const seen = new Set<string>()
    for (const [owner, claim] of [...claims]) {
      if (!this.mayHaveLost(claim.names[0])) continue
      // A claim may be freed at any moment, and must not come back after that.
      const step = async (): Promise<unknown> => claims.has(owner) && this.restore(claim, step)
      yield step
    }
    for (const entry of journal.newestFirst()) {
      const [name] = entry.names
      if (seen.has(name)) this.noteResolved(decodeHead(entry.bytes) as KeyRecord)
      else if (this.mayHaveLost(name) || this.holdsLocks(entry)) {
        const step = (): Promise<void> => this.restore(entry, step)
        yield step
      }
      seen.add(name)
    }
  }

  /** Whether its locks are to be written back depends on its record, which may be on another server. */
  private holdsLocks({ bytes }: JournalEntry): boolean {
    const record = this.memory.grants.size > 0 && this.mayHaveLost(FENCE_NAME) ? decodeHead(bytes) : undefined
    return record?.state === 'unknown' && this.memory.grants.has(record.owner)
  }

  private *liveGrants(): Iterable<Step> {
    const { store, memory } = this
    if (!this.mayHaveLost(FENCE_NAME)) return
    if (memory.highestFence > 0) yield () => store.raiseFence(memory.highestFence)
    for (const [owner, { ids, expiresAt }] of [...memory.grants]) {
      yield async () => {
        const ttl = expiresAt - Date.now()
        if (ttl <= 0 || !memory.grants.has(owner) || this.resolved.has(owner)) return
        if (await store.regrant(ids, owner, ttl)) this.grants++
      }
    }
  }

  private async restore({ names, bytes, isWhole, expiresAt, startedAt }: JournalEntry, again: Step): Promise<void> {
    const now = Date.now()
    const ttl = expiresAt - now
    if (ttl <= 0) return
    const remembered = decodeHead(bytes) as KeyRecord
    const value = isWhole ? bytes : encodeRecord(remembered)
    const head = await this.store.restore(names, value, ttl, now - startedAt)
    // It may have expired on the way, and what is there now is then the key's next use.
    if (Date.now() >= expiresAt) return
    if (head !== 1) {
      const found = decodeHead(head)
      if (!found || !supersedes(remembered, found)) {
        if (head.equals(VACATED) || found?.state === 'done') this.noteResolved(remembered)
        else if (found?.state === 'running') this.contested.push(again)
        return
      }
      // Another instance may just have written its own memory of this key. Repeating the step compares with that.
      if (!(await this.store.replace(names, head, value, ttl))) throw new StoreError('the record changed', false)
    }
    this.restored++
  }

  private noteResolved(record: KeyRecord): void {
    if (record.state === 'unknown') this.resolved.add(record.owner)
  }
}
