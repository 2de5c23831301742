import type { Redis } from 'ioredis'
import { type Info, onlineReplicas } from './info.js'

/** Writes wait this long for a replica that has gone silent. It may have been promoted, unknown to this primary. */
const PATIENCE_MS = 4000

/** Counts the replicas of one primary that a failover could promote. */
export class Replicas {
  /** How many must acknowledge a write. */
  required = 0
  /** When to stop waiting for each one, unless it is heard from again. */
  private readonly expiries = new Map<string, number>()
  private isNew = true

  forget(): void {
    this.expiries.clear()
    this.isNew = true
  }

  /**
   * True if a replica was given up. The key `note` holds the count, for a gateway that connects just after a
   * replica has left.
   */
  async update(info: Info, client: Redis, note: string | undefined): Promise<boolean> {
    const { expiries } = this
    const now = performance.now()
    const present = new Set<string>()
    for (let { address, lag } of onlineReplicas(info)) {
      if (lag * 1000 >= PATIENCE_MS) continue
      // Behind one NAT, replicas can share an address.
      while (present.has(address)) address += '+'
      present.add(address)
      expiries.set(address, now + PATIENCE_MS - lag * 1000)
    }
    if (this.isNew && note) {
      const [count, left] = await Promise.all([client.get(note), client.pttl(note)])
      for (let i = present.size; i < Number(count); i++) expiries.set(`noted ${i}`, now + left)
    }
    this.isNew = false

    const before = expiries.size
    for (const [address, expiry] of expiries) if (expiry <= now) expiries.delete(address)
    this.required = expiries.size
    if (note && present.size > 0 && present.size === this.required) {
      client.set(note, present.size, 'PX', PATIENCE_MS).catch(() => {})
    }
    return this.required < before
  }
}
