import Fastify, { type FastifyInstance } from 'fastify'
import type { Operator } from '../keys/operator.js'
import type { Metrics } from '../telemetry/metrics.js'
import { keysApi } from './keys.js'

export interface AdminParts {
  metrics: Metrics
  operator: Operator
  token: string | undefined
  isReady(): boolean
}

/** Neither probe asks the store or the upstream: their outage must not take the gateway out of service. */
export function createAdmin({ metrics, operator, token, isReady }: AdminParts): FastifyInstance {
  const app = Fastify({ forceCloseConnections: true, bodyLimit: 16 * 2 ** 20, requestTimeout: 60_000 })
  app.get('/healthz', async () => 'ok\n')
  app.get('/readyz', async (_, reply) => (isReady() ? 'ready\n' : reply.code(503).send('not ready\n')))
  app.get('/metrics', async (_, reply) =>
    reply.type(metrics.registry.contentType).send(await metrics.registry.metrics()),
  )
  if (token) app.register(keysApi, { prefix: '/keys', operator, token })
  return app
}
