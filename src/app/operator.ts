import type { Logger } from 'pino'
import { systemClock as clock } from '../base/clock.js'
import { formatStore } from '../config/address.js'
import type { Config } from '../config/types.js'
import { Leases } from '../keys/leases.js'
import { Operator } from '../keys/operator.js'
import { Codec } from '../records/codec.js'
import type { Report } from '../telemetry/events.js'
import { Logs } from '../telemetry/logs.js'
import { withStore } from './stores.js'

/** For a command that looks at keys or resolves them, with no gateway of its own. */
export function withOperator<T>(
  config: Config['store'],
  log: Logger,
  work: (operator: Operator) => Promise<T>,
): Promise<T> {
  const logs = new Logs(log, false)
  const report: Report = (event) => logs.record(event)
  return withStore(config, (store, trouble) => {
    if (trouble) throw new Error(`Cannot use ${formatStore(config.url)}: ${trouble}`)
    const codec = new Codec(store, config.encryptionKeys, clock)
    const leases = new Leases(store, config.lease, clock, report)
    return work(new Operator({ store, codec, leases, clock, report }))
  })
}
