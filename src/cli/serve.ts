import { startGateway } from '../app/gateway.js'
import { loadConfig, type Sources } from '../config/load.js'
import { createLog, stopSignal } from './terminal.js'

export async function serve(sources: Sources, accessLog: boolean): Promise<number> {
  const config = loadConfig(sources)
  const stopped = stopSignal()
  const gateway = await startGateway(config, await createLog(1), accessLog)
  await stopped
  // A second Ctrl-C means now. A repeated SIGTERM does not: supervisors and wrappers send those freely.
  setTimeout(() => process.once('SIGINT', () => process.exit(130)), 500)
  return (await gateway.drain()) ? 0 : 1
}
