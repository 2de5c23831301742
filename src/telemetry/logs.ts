import { LRUCache } from 'lru-cache'
import type { Logger } from 'pino'
import type { Route } from '../config/routes.js'
import type { RecoveryObserver, RecoveryReport } from '../keys/recovery/recovery.js'
import type { Disposition, Observer } from '../keys/types.js'
import type { Reporter } from '../proxy/handler.js'
import type { Reply } from '../proxy/reply.js'
import type { Metrics } from './metrics.js'

const QUIET_MS = 10_000
/** A flood of refusals logs no more than this many in each quiet period. */
const MOST_MISMATCHES = 1000

/** Turns what happens into metrics and log lines. Queries, header values and bodies never reach either. */
export class Telemetry implements Observer, RecoveryObserver, Reporter {
  private readonly recent = new LRUCache<string, true>({ max: 100, ttl: QUIET_MS })
  private mismatches = { count: 0, until: 0 }

  constructor(
    private readonly metrics: Metrics,
    private readonly log: Logger,
    private readonly accessLog: boolean,
  ) {}

  answered({ route, req, path, status, id, start }: Reply, outcome: Disposition): void {
    const { requests } = this.metrics.of(route)
    requests.set(outcome, (requests.get(outcome) ?? 0) + 1)
    if (!this.accessLog) return
    const ms = Math.round((performance.now() - start) * 10) / 10
    this.log.info({ method: req.method, path, route: route.name, status, outcome, id, ms }, 'request')
  }

  keylessWrite(route: Route): void {
    this.metrics.of(route).keyless_writes++
  }

  upstreamAnswered(route: Route, seconds: number): void {
    this.metrics.upstreamAnswered(route, seconds)
  }

  lockWaited(route: Route, seconds: number): void {
    this.metrics.lockWaited(route, seconds)
  }

  leftUnknown(route: Route): void {
    this.metrics.of(route).unknown_keys++
  }

  stored(route: Route, answerBytes: number, storedBytes: number): void {
    const tally = this.metrics.of(route)
    tally.answer_bytes += answerBytes
    tally.stored_bytes += storedBytes
  }

  unreachable({ upstream }: Route, error: Error): void {
    this.warn(`cannot reach ${upstream}: ${error.message || (error as NodeJS.ErrnoException).code}`)
  }

  callerDiffered(route: Route, id: string, differed: () => string[] | undefined): void {
    const now = performance.now()
    if (now > this.mismatches.until) this.mismatches = { count: 0, until: now + QUIET_MS }
    if (++this.mismatches.count > MOST_MISMATCHES) return
    this.log.warn({ id, route: route.name, differed: differed() }, 'caller mismatch')
  }

  storeChanged(): void {
    this.metrics.storeChanges.inc()
    this.log.warn('store has a new primary, so new keys wait until the gateways have written back what they remember')
  }

  storeRecovered({ verdict, restored, grants, silent, lostBefore }: RecoveryReport): void {
    const { metrics, log } = this
    metrics.restoredKeys.inc(restored)
    if (verdict === 'intact') return log.info('store lost nothing')
    metrics.storeLosses.inc()
    metrics.lostBefore.set(lostBefore / 1000)
    const facts = { restored, grants, silent, lostBefore: new Date(lostBefore).toISOString() }
    log.error(facts, verdict === 'lost' ? 'store lost data' : 'store may have lost data')
  }

  /** An outage would otherwise log a line for every request. */
  warn(message: string): void {
    if (this.recent.has(message)) return
    this.recent.set(message, true)
    this.log.warn(message)
  }
}
