import type { Exchange, Outgoing, Receiver, Upstream } from '../exchange.js'
import { Call } from './call.js'
import { Pool } from './pool.js'

/** The one way to the upstream, for protected and pass-through requests alike. */
export class Forwarder implements Upstream {
  private readonly pools = new Map<string, Pool>()

  /** `reportBug` hears of each exception that came too late to tell its receiver. It must not throw. */
  constructor(private readonly reportBug: (error: unknown) => void) {}

  forward(request: Outgoing, receiver: Receiver): Exchange {
    const call = new Call(receiver, this.reportBug)
    try {
      call.send(request, this.poolFor(request.origin))
    } catch (thrown) {
      call.failOnBug(thrown)
    }
    return call
  }

  private poolFor(origin: string): Pool {
    let pool = this.pools.get(origin)
    if (!pool) {
      pool = new Pool(origin)
      this.pools.set(origin, pool)
    }
    return pool
  }
}
