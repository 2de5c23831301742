import { Counter, collectDefaultMetrics, Gauge, type Histogram, Registry } from 'prom-client'
import { Durations } from '../admin/histogram.js'
import { PROBLEMS } from '../base/problem.js'
import type { Route } from '../config/routes.js'
import type { Gate } from '../keys/gate.js'
import type { Disposition } from '../keys/types.js'

const TOTALS = {
  keyless_writes: 'Writes that came without a key, on routes that look for one.',
  unknown_keys: 'Keys that this instance left with an unknown outcome.',
  answer_bytes: 'Bytes of the answers stored, before compression.',
  stored_bytes: 'Bytes of the records stored.',
}

/** Plain numbers, read at each scrape, because prom-client hashes the labels on every increment. */
export interface Tally extends Record<keyof typeof TOTALS, number> {
  requests: Map<Disposition, number>
}

/** The only module that knows prom-client. Labels come from the config and fixed lists, never from requests. */
export class Metrics {
  readonly registry = new Registry()
  storeIsUp = false
  private readonly tallies = new Map<string, Tally>()
  private readonly upstream = this.histogram('upstream_duration', 'Time until the response headers.')
  private readonly lockWait = this.histogram('lock_wait', 'Time spent getting locks.')
  private readonly store = this.histogram('store_duration', 'Time for one batch of store operations.')
  private readonly storeErrors = this.counter('store_errors', 'Batches of store operations that failed.')
  readonly storeChanges = this.counter('store_changes', 'Times that a primary was another process than before.')
  readonly storeLosses = this.counter('store_losses', 'Changes of primary that lost data, or may have.')
  readonly restoredKeys = this.counter('restored_keys', 'Keys that this instance wrote back after a loss.')
  readonly lostBefore = new Gauge({
    name: 'oncegate_store_lost_before_timestamp_seconds',
    help: 'At the latest loss, keys from before this time may have been lost for good.',
    registers: [this.registry],
  })

  constructor(routes: Route[]) {
    // A series that starts at zero lets increase() see its first event.
    const alerting = Object.entries(PROBLEMS).filter(([, { status }]) => status >= 500 || status === 410)
    for (const { name } of routes) {
      const requests = new Map(alerting.map(([code]) => [code as Disposition, 0]))
      this.tallies.set(name, { requests, keyless_writes: 0, unknown_keys: 0, answer_bytes: 0, stored_bytes: 0 })
    }
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 100 })
    this.total('requests', 'Requests, by what became of them.', ['route', 'outcome'], (counter, route, tally) => {
      for (const [outcome, count] of tally.requests) counter.inc({ route, outcome }, count)
    })
    for (const [name, help] of Object.entries(TOTALS) as [keyof typeof TOTALS, string][]) {
      this.total(name, help, ['route'], (counter, route, tally) => counter.inc({ route }, tally[name]))
    }
    this.gauge('store_up', 'Whether the store can protect requests.', () => Number(this.storeIsUp))
  }

  watch(gate: Gate): void {
    const { retries, budget, wakeups } = gate.context
    this.gauge('running_requests', 'Protected requests in any stage.', () => gate.running)
    this.gauge('waiting_requests', 'Requests waiting for a lock or for their original.', () => wakeups.waiting)
    this.gauge('unsaved_answers', 'Answers that the store has not accepted yet.', () => retries.unsavedAnswers)
    this.gauge('buffered_bytes', 'Bytes of bodies and answers in memory.', () => budget.used)
    this.gauge('buffered_limit_bytes', 'The maxBuffered setting.', () => budget.limit)
  }

  of(route: Route): Tally {
    return this.tallies.get(route.name) as Tally
  }

  upstreamAnswered({ name }: Route, seconds: number): void {
    this.upstream.observe(seconds, name)
  }

  lockWaited({ name }: Route, seconds: number): void {
    this.lockWait.observe(seconds, name)
  }

  storeBatch(seconds: number, failed: boolean): void {
    if (failed) this.storeErrors.inc()
    else this.store.observe(seconds)
  }

  private counter(name: string, help: string): Counter {
    return new Counter({ name: `oncegate_${name}_total`, help, registers: [this.registry] })
  }

  private histogram(name: string, help: string): Durations {
    const durations = new Durations(`oncegate_${name}_seconds`, help)
    this.registry.registerMetric(durations as unknown as Histogram)
    return durations
  }

  private gauge(name: string, help: string, read: () => number): void {
    const gauge: Gauge = new Gauge({
      name: `oncegate_${name}`,
      help,
      registers: [this.registry],
      collect: () => gauge.set(read()),
    })
  }

  private total(
    name: string,
    help: string,
    labelNames: string[],
    add: (counter: Counter, route: string, tally: Tally) => void,
  ): void {
    const collect = (): void => {
      counter.reset()
      for (const [route, tally] of this.tallies) add(counter, route, tally)
    }
    const counter: Counter = new Counter({
      name: `oncegate_${name}_total`,
      help,
      labelNames,
      registers: [this.registry],
      collect,
    })
  }
}
