import { NO_BYTES, VACATED } from '../store/backend.js'
import { decodeHead, encodeRecord, type KeyRecord } from '../store/record.js'
import type { Store } from '../store/store.js'
import type { JournalEntry } from './journal.js'
import type { Memory } from './memory.js'
import { supersedes } from './rules.js'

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

  constructor(
    private readonly store: Store,
    private readonly memory: Memory,
  ) {}

  /** Each batch must have succeeded before the next is taken. */
  *batches(): Iterable<Step[]> {
    for (const steps of [this.undoings(), this.records(), this.liveGrants()]) {
      let batch: Step[] = []
      for (const step of steps) {
        if (batch.push(step) < AT_ONCE) continue
        yield batch
        batch = []
      }
      yield batch
    }
  }

  private *undoings(): Iterable<Step> {
    for (const undoing of [...this.memory.undoings]) {
      yield 'ids' in undoing
        ? () => this.store.unlock(undoing.ids, undoing.owner)
        : () => this.store.settle(undoing.names, Buffer.from(undoing.ownerPrefix, 'latin1'), NO_BYTES, 0)
    }
  }

  private *records(): Iterable<Step> {
    const { claims, journal } = this.memory
    // A claim may be freed at any moment, and must not come back after that. One that ends is in the journal.
    for (const [owner, claim] of [...claims]) yield async () => claims.has(owner) && this.restore(claim)
    const seen = new Set<string>()
    for (const entry of journal.newestFirst()) {
      if (seen.size < seen.add(entry.names[0]).size) yield () => this.restore(entry)
    }
  }

  private *liveGrants(): Iterable<Step> {
    const { store, memory } = this
    if (memory.highestFence > 0) yield () => store.regrant([], '', 0, memory.highestFence)
    for (const [owner, { ids, expiresAt }] of [...memory.grants]) {
      yield async () => {
        const ttl = expiresAt - Date.now()
        if (ttl <= 0 || !memory.grants.has(owner) || this.resolved.has(owner)) return
        if (await store.regrant(ids, owner, ttl, 0)) this.grants++
      }
    }
  }

  private async restore({ names, bytes, isWhole, expiresAt, startedAt }: JournalEntry): Promise<void> {
    const now = Date.now()
    const ttl = expiresAt - now
    if (ttl <= 0) return
    const remembered = decodeHead(bytes) as KeyRecord
    const value = isWhole ? bytes : encodeRecord(remembered)
    const head = await this.store.restore(names, value, ttl, now - startedAt)
    if (head !== 1) {
      const found = decodeHead(head)
      if (!found || !supersedes(remembered, found)) {
        const isResolved = head.equals(VACATED) || found?.state === 'done'
        if (isResolved && remembered.state === 'unknown') this.resolved.add(remembered.owner)
        return
      }
      // Another instance has written its own memory of this key. Repeating the step compares with that.
      if (!(await this.store.settle(names, head, value, ttl))) throw new Error('the record changed')
    }
    this.restored++
  }
}
