import type { EntryNames } from '../../store/store.js'
import { Journal, type JournalEntry } from './journal.js'

const MOST_UNDOINGS = 10_000
const MOST_GRANTS = 100_000

export interface RememberedGrant {
  ids: string[]
  expiresAt: number
}

/** A freed key or an ended grant. A store that has lost one blocks requests for no reason. */
export type Undoing = { names: EntryNames; ownerPrefix: string } | { ids: string[]; owner: string }

/** What this instance has written to the store, kept so that it can be written back. */
export class Memory {
  /** Claims that were sent upstream and whose end the store has not acknowledged, by owner. */
  readonly claims = new Map<string, JournalEntry>()
  readonly journal = new Journal()
  /** By owner. After an unknown outcome a grant stays until it expires. */
  readonly grants = new Map<string, RememberedGrant>()
  /** The latest ones, in no order. */
  readonly undoings: Undoing[] = []
  highestFence = 0
  private undoingCount = 0

  running(owner: string, names: EntryNames, bytes: Buffer, ttl: number, startedAt: number): void {
    this.claims.set(owner, { names, bytes, isWhole: true, expiresAt: startedAt + ttl, startedAt })
  }

  ended(owner: string, names: EntryNames, record: Buffer, expiresAt: number, startedAt: number): void {
    this.claims.delete(owner)
    this.journal.add(names, record, expiresAt, startedAt)
  }

  freed(owner: string, names: EntryNames, ownerPrefix: Buffer): void {
    this.claims.delete(owner)
    // As text, since the buffer would keep a whole slab of Node's pool alive.
    this.addUndoing({ names, ownerPrefix: ownerPrefix.toString('latin1') })
  }

  granted(owner: string, ids: string[], ttl: number, fence: number): void {
    const now = Date.now()
    for (const [oldest, { expiresAt }] of this.grants) {
      if (expiresAt > now && this.grants.size < MOST_GRANTS) break
      this.grants.delete(oldest)
    }
    this.grants.set(owner, { ids, expiresAt: now + ttl })
    this.highestFence = Math.max(this.highestFence, fence)
  }

  unlocked(owner: string): void {
    const grant = this.grants.get(owner)
    if (!grant) return
    this.grants.delete(owner)
    this.addUndoing({ ids: grant.ids, owner })
  }

  private addUndoing(undoing: Undoing): void {
    this.undoings[this.undoingCount++ % MOST_UNDOINGS] = undoing
  }
}
