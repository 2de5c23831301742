import type { Clock } from '../base/clock.js'
import { Recent } from '../base/recent.js'
import { FENCE_COUNTER, lockName } from '../records/names.js'
import type { Store } from '../store/store.js'

const MOST_GRANTS = 100_000
const MOST_UNLOCKS = 10_000
/** Announced, followed by the owner. */
const ENDED = '-'

/** Ends another owner's grant, and tells that owner's instance not to write it back. */
export async function revokeGrant(store: Store, ids: string[], owner: string): Promise<void> {
  store.announce(ENDED + owner)
  await store.unlock(ids.map(lockName), owner)
}

/** The grants that this instance holds or has lately ended, for a store that forgets them. */
export class GrantMemory {
  /** By owner, oldest first. After an unknown outcome a grant stays until it expires. */
  private readonly grants = new Map<string, { locks: string[]; expiresAt: number }>()
  private readonly unlocks = new Recent<{ locks: string[]; owner: string }>(MOST_UNLOCKS)
  private highestFence = 0

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {}

  granted(owner: string, locks: string[], ttl: number, fence: number): void {
    const now = this.clock.monotonic()
    for (const [oldest, { expiresAt }] of this.grants) {
      if (expiresAt > now && this.grants.size < MOST_GRANTS) break
      this.grants.delete(oldest)
    }
    this.grants.set(owner, { locks, expiresAt: now + ttl })
    this.highestFence = Math.max(this.highestFence, fence)
  }

  unlocked(owner: string): void {
    const grant = this.grants.get(owner)
    if (!grant) return
    this.grants.delete(owner)
    this.unlocks.add({ locks: grant.locks, owner })
  }

  onMessage(text: string): void {
    if (text.startsWith(ENDED)) this.unlocked(text.slice(ENDED.length))
  }

  /** The writes that bring the store up to date. Each is safe to repeat, and `onMissing` counts the lost grants. */
  *writeBack(onMissing: () => void): Iterable<() => Promise<unknown>> {
    const { store, clock, grants } = this
    for (const { locks, owner } of this.unlocks.all()) yield () => store.unlock(locks, owner)
    if (this.highestFence > 0) yield () => store.raiseFence(FENCE_COUNTER, this.highestFence)
    for (const [owner, { locks, expiresAt }] of [...grants]) {
      yield async () => {
        const ttl = Math.ceil(expiresAt - clock.monotonic())
        if (ttl > 0 && grants.has(owner) && (await store.regrant(locks, owner, ttl))) onMissing()
      }
    }
  }
}
