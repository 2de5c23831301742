import { Alarm } from '../base/alarm.js'
import type { Clock } from '../base/clock.js'
import type { WaitingRoom } from '../base/waiting-room.js'
import { FENCE_COUNTER, ID_CHARS, lockName } from '../records/names.js'
import { mayHaveWritten } from '../store/backend.js'
import type { Write, WriteRetryQueue } from '../store/retry-queue.js'
import type { Store } from '../store/store.js'
import type { GrantMemory } from './grant-memory.js'
import { Queues, type Waiter } from './queues.js'

/** Renews the waiter's place in the store's queue, and notices a grant that has expired. */
const RECHECK_MS = 250
/** An instance passes a lock among its own waiters for this long, which saves two round trips each time. */
const LOCAL_HOLD_MS = 40

export interface LockRequest {
  ids: string[]
  owner: string
  /** How long to wait for the locks, and how long the grant lasts. */
  wait: number
  ttl: number
  client: { readonly gone: boolean; whenGone(listener: () => void): void }
  /** A write that must succeed together with the grant. If it gives false, the locks are given up again. */
  confirm?(): Promise<boolean>
}

export interface Grant {
  kind: 'granted'
  fence: number
  /** When it was asked for, which is no later than when it began: on the wall clock, and on the monotonic one. */
  startedAt: number
  writtenAt: number
  /** Without `unlock`, the store keeps the locks until the grant expires. */
  end(unlock: boolean): void
}

export type LockResult = Grant | { kind: 'busy' | 'overloaded' | 'client-left' | 'not-confirmed' }

interface Parts {
  store: Store
  retries: WriteRetryQueue
  waitingRoom: WaitingRoom
  /** Undefined on a store that cannot forget. */
  memory: GrantMemory | undefined
  /** What the owners of this instance start with. */
  instance: string
  clock: Clock
}

/**
 * Requests queue here, and only one that is first for all its locks asks the store. When it is done it may hand
 * the locks to the next one. After LOCAL_HOLD_MS of that, the next one asks afresh, behind other instances.
 */
export class Locks {
  private readonly queues = new Queues()

  constructor(private readonly parts: Parts) {}

  /** An unlock is announced as the lock's ID and the owner that left. */
  onMessage(text: string): void {
    if (!text.startsWith(this.parts.instance, ID_CHARS)) this.queues.wakeFirst(lockName(text.slice(0, ID_CHARS)))
  }

  /** Unless it gives a grant, nothing is left held, even if it rejects. */
  async acquire(request: LockRequest): Promise<LockResult> {
    const { retries, waitingRoom, clock } = this.parts
    const { owner, client } = request
    const waiter: Waiter = { locks: request.ids.map(lockName), alarm: new Alarm(clock), inherited: undefined }
    const giveUpAt = clock.monotonic() + request.wait
    // Set only once the store has replied, so that an outage does not queue an unlock for every request.
    const progress = { isInStore: false }
    let result: LockResult | undefined
    this.queues.join(waiter)
    try {
      for (let hasSlept = false; !result; hasSlept = true) {
        const isFirst = this.queues.isFirst(waiter)
        if (client.gone) result = { kind: 'client-left' }
        else if (isFirst) result = await this.ask(waiter, request, progress)
        if (result) break
        const left = giveUpAt - clock.monotonic()
        if (left <= 0) result = { kind: 'busy' }
        else if (!hasSlept && waitingRoom.isFull) result = { kind: 'overloaded' }
        else {
          if (!hasSlept) client.whenGone(() => waiter.alarm.ring())
          await waitingRoom.sleep(waiter.alarm, isFirst ? Math.min(left, RECHECK_MS) : left)
        }
      }
      return result
    } catch (error) {
      if (mayHaveWritten(error)) retries.undo(this.unlocking(waiter, owner))
      throw error
    } finally {
      if (result?.kind !== 'granted') this.leave(waiter, owner, progress.isInStore)
    }
  }

  /** Undefined when another owner is ahead. */
  private async ask(
    waiter: Waiter,
    request: LockRequest,
    progress: { isInStore: boolean },
  ): Promise<LockResult | undefined> {
    const { store, memory, clock } = this.parts
    const { locks, inherited } = waiter
    const { owner, ttl, confirm } = request
    const [startedAt, writtenAt] = [clock.now(), clock.monotonic()]
    const asking = store.lock(locks, FENCE_COUNTER, owner, ttl, inherited?.from).then((fence) => {
      progress.isInStore = true
      if (fence) memory?.granted(owner, locks, ttl, fence)
      return fence
    })
    // An inherited grant is as good as made, so the confirmation travels with it.
    const confirming = inherited && confirm?.()
    if (confirming) await Promise.allSettled([asking, confirming])
    const fence = await asking
    if (!fence) return inherited && { kind: 'busy' }
    waiter.inherited = undefined
    if (inherited) memory?.unlocked(inherited.from)
    if (confirm && !(await (confirming ?? confirm()))) return { kind: 'not-confirmed' }
    return {
      kind: 'granted',
      fence,
      startedAt,
      writtenAt,
      end: (unlock) => this.end(waiter, owner, unlock, inherited?.heldSince ?? writtenAt),
    }
  }

  private end(waiter: Waiter, owner: string, unlock: boolean, heldSince: number): void {
    let heir: Waiter | undefined
    try {
      if (unlock && this.parts.clock.monotonic() - heldSince < LOCAL_HOLD_MS) heir = this.queues.heirOf(waiter)
      if (heir) heir.inherited = { from: owner, heldSince }
    } finally {
      this.leave(waiter, owner, unlock && !heir)
    }
  }

  private leave(waiter: Waiter, owner: string, unlock: boolean): void {
    this.queues.leave(waiter)
    if (unlock) this.unlock(waiter, owner)
    if (waiter.inherited) this.unlock(waiter, waiter.inherited.from)
  }

  private unlock(waiter: Waiter, owner: string): void {
    this.parts.memory?.unlocked(owner)
    this.parts.retries.write(this.unlocking(waiter, owner))
  }

  private unlocking({ locks }: Waiter, owner: string): Write {
    return { attempt: () => this.parts.store.unlock(locks, owner) }
  }
}
