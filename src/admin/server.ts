import Fastify, { type FastifyInstance } from 'fastify'
import type { Operator } from '../keys/operator.js'
import { keysApi } from './keys.js'

export interface AdminParts {
  metrics: { contentType: string; metrics(): Promise<string> }
  operator: Operator
  token: string | undefined
  isReady(): boolean
}

/** Neither probe asks the store or the upstream: their outage must not take the gateway out of service. */
export function createAdmin({ metrics, operator, token, isReady }: AdminParts): FastifyInstance {
  const app = Fastify({ forceCloseConnections: true, bodyLimit: 16 * 2 ** 20, requestTimeout: 60_000 })
  app.get('/healthz', async () => 'ok\n')
  app.get('/readyz', async (_, reply) => (isReady() ? 'ready\n' : reply.code(503).send('not ready\n')))
  app.get('/metrics', async (_, reply) => reply.type(metrics.contentType).send(await metrics.metrics()))
  if (token) app.register(keysApi, { prefix: '/keys', operator, token })
  return app
}
