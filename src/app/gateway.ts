import type { AddressInfo } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Logger } from 'pino'
import { createAdmin } from '../admin/server.js'
import { ConfigError } from '../base/errors.js'
import { type Address, formatAddress, formatStore } from '../config/address.js'
import type { Config } from '../config/load.js'
import { Forwarder } from '../http/upstream/forwarder.js'
import { Gate } from '../keys/gate.js'
import { Operator } from '../keys/operator.js'
import { Recovery } from '../keys/recovery/recovery.js'
import { Handler } from '../proxy/handler.js'
import { Listener } from '../proxy/listener.js'
import { Telemetry } from '../telemetry/logs.js'
import { Metrics } from '../telemetry/metrics.js'
import { missingFolder, openStore } from './stores.js'

/** A request already on its way down an open connection gets this long to arrive. */
const LAST_CALL_MS = 100

export interface Gateway {
  address: Address
  /** False if protected work was still unfinished when the grace period ended. */
  drain(): Promise<boolean>
}

/** Wires the parts together and starts them. */
export async function startGateway(config: Config, log: Logger, accessLog: boolean): Promise<Gateway> {
  for (const notice of config.overridden) log.info(notice)
  const metrics = new Metrics(config.routes)
  const telemetry = new Telemetry(metrics, log, accessLog)
  const warn = (text: string): void => telemetry.warn(text)
  const folder = missingFolder(config.store)
  const store = await openStore(config.store)
  if (folder) log.warn({ folder }, 'store created')
  const gate = new Gate(config, store, new Forwarder(), telemetry, log)
  const { leases, retries, memory, codec } = gate.context
  const { forgetting } = store.backend
  const recovery =
    forgetting && memory && new Recovery(store, forgetting, memory, codec.dictionaries, leases, telemetry)
  const verify = config.jwt && (await import('../proxy/jwt.js')).createVerifier(config.jwt, warn)
  const handler = new Handler(config, gate, telemetry, verify)
  const listener = new Listener(handler)
  metrics.watch(gate)

  let isReady = false
  const operator = new Operator(gate.context)
  const admin = createAdmin({ metrics, operator, token: config.admin.token, isReady: () => isReady })
  await admin.listen(config.admin.listen).catch(cannotListen(config.admin.listen, '--admin-listen'))

  let lastTrouble: string | undefined | null = null
  await store.backend.start({
    state(trouble) {
      if (trouble === lastTrouble) return
      if (trouble) warn(`store unavailable, so protected requests get 503: ${trouble}`)
      else if (lastTrouble) log.info('store available')
      lastTrouble = trouble
      metrics.storeIsUp = !trouble
      gate.onStoreState(!trouble)
    },
    warning: (text) => warn(`store: ${text}`),
    batch: (seconds, failed) => metrics.storeBatch(seconds, failed),
    message(text) {
      gate.onMessage(text)
      recovery?.onMessage(text)
    },
    epoch: (epoch) => recovery?.onEpoch(epoch),
  })
  await Promise.all([leases.start(), recovery?.start()])
  const address = await listener.listen(config.listen).catch(cannotListen(config.listen, '--listen'))
  isReady = true
  log.info(
    {
      listen: formatAddress(address),
      admin: formatAddress({ host: config.admin.listen.host, port: (admin.server.address() as AddressInfo).port }),
      upstream: config.routes.at(-1)?.upstream,
      store: formatStore(config.store.url),
      instance: leases.instance,
    },
    'listening',
  )

  async function drain(): Promise<boolean> {
    isReady = false
    handler.draining = true
    log.info('draining')
    await sleep(config.shutdown.delay)
    listener.stop()
    const end = performance.now() + config.shutdown.grace
    await sleep(LAST_CALL_MS)
    while ((listener.isBusy || !gate.isIdle || recovery?.isWritingBack) && performance.now() < end) await sleep(10)
    listener.disconnectAll()
    const { isIdle, running } = gate
    if (isIdle) log.info('stopped')
    else log.error({ running, unsaved: retries.size }, 'shutdown.grace ran out; unfinished keys will read as unknown')
    leases.stop()
    await recovery?.stop()
    if (isIdle) await Promise.all([admin.close(), store.backend.close()])
    return isIdle
  }
  return { address, drain }
}

function cannotListen(address: Address, flag: string): (error: Error) => never {
  return ({ message }) => {
    throw new ConfigError(
      `Cannot listen on ${formatAddress(address)} (${message}). Choose another address with ${flag}.`,
    )
  }
}
