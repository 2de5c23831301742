import type { Logger } from 'pino'
import { Budget } from '../base/budget.js'
import { Problem } from '../base/problem.js'
import type { Config } from '../config/load.js'
import type { Upstream } from '../http/exchange.js'
import { Locks } from '../locks/locks.js'
import { Codec } from '../records/codec.js'
import { Trainer } from '../records/compression/trainer.js'
import { StoreError } from '../store/backend.js'
import { WriteRetryQueue } from '../store/retry-queue.js'
import type { Store } from '../store/store.js'
import { Admission } from './admission.js'
import type { Claim } from './claim.js'
import { Execution } from './execution.js'
import { Leases } from './leases.js'
import { Memory } from './recovery/memory.js'
import type { Client, Context, Observer, Operation } from './types.js'
import { Wakeups } from './wakeups.js'

/** Takes a protected request through its key, its locks and the upstream. */
export class Gate {
  readonly context: Context
  /** Requests in any stage, including those whose client has left. */
  running = 0
  private readonly locks: Locks

  constructor(config: Config, store: Store, upstream: Upstream, observer: Observer, log: Logger) {
    const codec = new Codec(store, config.store)
    const leases = new Leases(store, config.store.lease)
    const budget = new Budget(config.maxBuffered)
    const retries = new WriteRetryQueue(budget, store.timeout)
    const wakeups = new Wakeups(store, leases.instance)
    const trainer = new Trainer(codec.dictionaries)
    const memory = store.backend.forgetting ? new Memory() : undefined
    this.context = { store, codec, trainer, upstream, leases, memory, retries, wakeups, budget, observer, log }
    this.locks = new Locks(this.context)
  }

  get isIdle(): boolean {
    return this.running === 0 && this.context.retries.size === 0
  }

  onMessage(text: string): void {
    this.context.wakeups.onMessage(text)
    this.locks.onMessage(text)
  }

  onStoreState(isUp: boolean): void {
    const { leases, retries, trainer } = this.context
    trainer.distrust()
    if (isUp) {
      leases.renew()
      retries.retry()
    } else {
      leases.noteOutage()
    }
  }

  /** Calls `done` once the request's body is no longer needed and its client has been dealt with. */
  async handle(operation: Operation, client: Client, done: () => void): Promise<void> {
    const { context } = this
    const { identity, resources } = operation
    const finish = (): void => {
      this.running--
      done()
    }
    let claim: Claim | undefined
    let refusal: Problem | undefined
    this.running++
    try {
      claim = identity && (await new Admission(context, operation, identity, client).claim())
      if (claim) context.wakeups.opened(claim.owner)
      const needsLocks = resources.length > 0 && (claim || !identity)
      const grant = needsLocks ? await this.locks.acquire(operation, claim, client) : undefined
      if (needsLocks ? grant : claim) {
        return new Execution(context, operation, client, claim, grant, finish).run()
      }
    } catch (error) {
      refusal = this.toProblem(error)
    }

    // Nothing was sent.
    const freed = claim?.free()
    if (freed && refusal?.code !== 'store-unavailable') await freed
    if (refusal) client.refuse(refusal)
    else if (client.gone) client.end('abandoned')
    finish()
  }

  private toProblem(error: unknown): Problem {
    if (error instanceof Problem) return error
    if (!(error instanceof StoreError)) this.context.log.error({ err: error }, 'request failed before it was forwarded')
    const cause = /maxmemory-policy/.test(String(error)) ? ' The operator must set maxmemory-policy to noeviction.' : ''
    const detail =
      'The store of keys is unavailable, so this request was not forwarded. Send it again, with the same key.'
    return new Problem('store-unavailable', detail + cause)
  }
}
