import {
  type Backend,
  FENCE_NAME,
  FENCE_TTL,
  LOCK_GROUP,
  NO_BYTES,
  type Op,
  type Result,
  type TakenGuard,
  Verb,
} from './backend.js'

/** An entry's name, then its guards: further names that point to it, and are taken, renewed and freed with it. */
export type EntryNames = [name: string, ...guards: string[]]

/** What stood in a claim's way: the entry's own bytes, or a guard that is taken. */
export type ClaimConflict = Buffer | TakenGuard

/**
 * Atomic primitives on opaque bytes. Each is safe to repeat, is durable when it resolves, and rejects with
 * a StoreError within the store's timeout. The calls of one event-loop turn travel together.
 */
export class Store {
  private queue: Op[] = []

  constructor(
    readonly backend: Backend,
    readonly timeout: number,
  ) {}

  /** Gives 0 when the entry is absent. */
  read(name: string): Promise<Buffer | 0> {
    return this.submit(Verb.read, [name], NO_BYTES, NO_BYTES, 0)
  }

  /**
   * Writes the entry if it is absent or starts with `replacing`, and nothing else holds a guard. Gives 1 then,
   * or 2 if it had been vacated.
   * A claim that is delayed on its way never takes effect later than `timeout` after it has failed.
   */
  claim(names: EntryNames, value: Buffer, ttl: number, replacing: Buffer = NO_BYTES): Promise<ClaimConflict | 1 | 2> {
    return this.submit(Verb.claim, names, replacing, value, ttl)
  }

  /** Overwrites the entry if it starts with `expected` or was lost, even in a full store. No bytes delete it. */
  settle(names: EntryNames, expected: Buffer, value: Buffer, ttl: number): Promise<0 | 1> {
    return this.submit(Verb.settle, names, expected, value, ttl)
  }

  /** As `settle`, except that the entry never expires sooner than it would have. */
  replace(names: EntryNames, expected: Buffer, value: Buffer, ttl: number): Promise<0 | 1> {
    return this.submit(Verb.replace, names, expected, value, ttl)
  }

  /**
   * Writes back an entry that was first written `age` ms ago, if it is absent or was vacated before that. Gives 1
   * then, and otherwise the first bytes of what is there.
   */
  restore(names: EntryNames, value: Buffer, ttl: number, age: number): Promise<Buffer | 1> {
    return this.submit(Verb.restore, names, Buffer.from(String(age)), value, ttl)
  }

  /** Makes the entry last at least `ttl`, writing it if absent. Gives 0 if it does not start with `expected`. */
  extendTtl(name: string, expected: Buffer, value: Buffer, ttl: number): Promise<0 | 1> {
    return this.submit(Verb.extendTtl, [name], expected, value, ttl)
  }

  /**
   * Grants all the locks and gives a fence, or grants none and gives 0. A refused owner keeps its turn briefly.
   * Locks that `from` holds pass straight to the new owner, ahead of any waiter.
   */
  lock(ids: string[], owner: string, ttl: number, from?: string): Promise<number> {
    const names = [...ids.map(lockName), FENCE_NAME]
    return this.submit(Verb.lock, names, from ? Buffer.from(from) : NO_BYTES, Buffer.from(owner), ttl)
  }

  /** Writes back a grant, whoever else holds the locks. Gives 1 if it was lost. */
  regrant(ids: string[], owner: string, ttl: number): Promise<0 | 1> {
    return this.submit(Verb.regrant, ids.map(lockName), NO_BYTES, Buffer.from(owner), ttl)
  }

  /** Keeps later fences above this one. */
  raiseFence(fence: number): Promise<1> {
    return this.submit(Verb.raiseFence, [FENCE_NAME], NO_BYTES, Buffer.from(String(fence)), FENCE_TTL)
  }

  /** Lists `member` in a set for `ttl`, and gives the set: a line of "member expiry text" for each live member. */
  enrol(name: string, member: string, text: string, ttl: number): Promise<Buffer> {
    return this.submit(Verb.enrol, [name], Buffer.from(member), Buffer.from(text), ttl)
  }

  /** Gives up a grant or a turn. Where others wait, each lock's ID is announced, followed by the owner. */
  unlock(ids: string[], owner: string): Promise<1> {
    return this.submit(Verb.unlock, ids.map(lockName), NO_BYTES, Buffer.from(owner), 0)
  }

  /** Tells every instance, at most once. Announcements only shorten waits; nothing depends on them. */
  announce(text: string): void {
    this.submit(Verb.announce, [FENCE_NAME], NO_BYTES, Buffer.from(text), 0).catch(() => {})
  }

  private submit<T extends Result>(
    verb: Verb,
    names: string[],
    expected: Buffer,
    value: Buffer,
    ttl: number,
  ): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      const op: Op = { verb, names, expected, value, ttl, resolve: resolve as Op['resolve'], reject }
      if (this.queue.push(op) === 1) setImmediate(this.flush)
    })
  }

  private readonly flush = (): void => {
    const ops = this.queue
    this.queue = []
    this.backend.run(ops)
  }
}

function lockName(id: string): string {
  return LOCK_GROUP + id
}
