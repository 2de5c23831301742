import { Alarm } from '../base/alarm.js'
import { Problem } from '../base/problem.js'
import type { Claim } from '../keys/claim.js'
import { instanceOf } from '../keys/leases.js'
import type { Client, Context, Operation } from '../keys/types.js'
import { StoreError } from '../store/backend.js'
import type { Write } from '../store/retry-queue.js'

/** Renews the waiter's turn in the store, and notices a grant that has expired. Hand-over does not wait for it. */
const RECHECK_MS = 250
const ID_CHARS = 24
/** An instance passes a lock among its own waiters for this long, which saves two round trips each time. */
const TURN_MS = 40

const BUSY = new Problem(
  'resource-busy',
  'Another request holds a resource that this one needs, so this one did not run. Send it again.',
)

export interface Grant {
  fence: number
  /** When it was asked for, which is no later than when it began. */
  since: number
  /** After an unknown outcome the upstream may still be working, so the store keeps the locks. */
  end(isOutcomeKnown: boolean): void
}

interface Waiter {
  ids: string[]
  alarm: Alarm
  /** The owner that left its grant to this waiter, and when this instance's turn began. */
  inherited: { from: string; turnStart: number } | undefined
}

/**
 * Requests queue here in order of arrival, and only one that is first for all its locks asks the store. It stays
 * first while it holds them. Once the instance has had its turn, the next one asks afresh, behind other instances.
 */
export class Locks {
  private readonly queues = new Map<string, Waiter[]>()

  constructor(private readonly context: Context) {}

  onMessage(text: string): void {
    const first = this.queues.get(text.slice(0, ID_CHARS))?.[0]
    if (first && instanceOf(text.slice(ID_CHARS)) !== this.context.leases.instance) first.alarm.ring()
  }

  /** Undefined when the client has left. A grant comes with the claim marked as running. */
  async acquire(operation: Operation, claim: Claim | undefined, client: Client): Promise<Grant | undefined> {
    const { store, retries, leases, wakeups, observer, memory } = this.context
    const { route, resources } = operation
    const owner = claim?.owner ?? leases.newOwner()
    const ids = resources.map(({ id }) => id)
    const waiter: Waiter = { ids, alarm: new Alarm(), inherited: undefined }
    for (const id of ids) if (!this.queues.get(id)?.push(waiter)) this.queues.set(id, [waiter])

    const start = performance.now()
    // Only once the store has replied, so that an outage does not queue an unlock for every request.
    let asked = false
    try {
      for (let slept = false; !client.gone; slept = true) {
        const isFirst = this.isNext(waiter, 0)
        if (isFirst) {
          const { inherited } = waiter
          const since = Date.now()
          const ttl = route.deadline + leases.lease
          const asking = store.lock(ids, owner, ttl, inherited?.from)
          // An inherited grant is as good as made, so the claim travels with it.
          const starting = inherited && claim?.start()
          if (starting) await Promise.allSettled([asking, starting])
          const fence = await asking
          asked = true
          if (fence) memory?.granted(owner, ids, ttl, fence)
          await starting
          if (fence) {
            waiter.inherited = undefined
            if (!inherited) await claim?.start()
            return { fence, since, end: (isKnown) => this.end(waiter, owner, isKnown, inherited?.turnStart ?? since) }
          }
          if (inherited) throw BUSY
        }
        const left = route.lockWait - (performance.now() - start)
        if (left <= 0) throw BUSY
        if (!slept) client.whenGone(() => waiter.alarm.ring())
        await wakeups.sleep(waiter.alarm, Math.ceil(isFirst ? Math.min(left, RECHECK_MS) : left), slept)
      }
      this.end(waiter, owner, asked)
      return undefined
    } catch (error) {
      if (error instanceof StoreError && error.maybeWritten) retries.undo(this.unlocking(ids, owner))
      this.end(waiter, owner, asked || waiter.inherited !== undefined)
      throw error
    } finally {
      observer.lockWaited(route, (performance.now() - start) / 1000)
    }
  }

  private end(waiter: Waiter, owner: string, mustUnlock: boolean, turnStart = 0): void {
    const { retries, memory } = this.context
    const { ids, inherited } = waiter
    if (mustUnlock) memory?.unlocked(owner)
    const heir = this.queues.get(ids[0] as string)?.[1]
    const needsSameLocks = heir?.ids.length === ids.length && heir.ids.every((id) => ids.includes(id))
    if (mustUnlock && needsSameLocks && Date.now() - turnStart < TURN_MS && this.isNext(heir, 1)) {
      heir.inherited = { from: owner, turnStart }
    } else if (mustUnlock) {
      retries.write(this.unlocking(ids, owner))
    }
    if (inherited) retries.write(this.unlocking(ids, inherited.from))
    this.leave(waiter)
  }

  private isNext(waiter: Waiter, position: number): boolean {
    return waiter.ids.every((id) => this.queues.get(id)?.[position] === waiter)
  }

  private unlocking(ids: string[], owner: string): Write {
    return { attempt: () => this.context.store.unlock(ids, owner) }
  }

  private leave(waiter: Waiter): void {
    for (const id of waiter.ids) {
      const queue = this.queues.get(id) as Waiter[]
      const position = queue.indexOf(waiter)
      queue.splice(position, 1)
      if (queue.length === 0) this.queues.delete(id)
      else if (position === 0) queue[0]?.alarm.ring()
    }
  }
}
