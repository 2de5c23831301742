import { hash, timingSafeEqual } from 'node:crypto'
import { Readable } from 'node:stream'
import type { FastifyInstance } from 'fastify'
import { z } from 'zod'
import { BadValue } from '../base/errors.js'
import { parseDuration } from '../base/units.js'
import type { Operator } from '../keys/operator.js'
import { asJsonArray, operatorAnswer } from './operator-io.js'

const filter = z.strictObject({
  unknown: z.stringbool({ truthy: ['true', '1', ''] }).optional(),
  key: z.string().optional(),
  route: z.string().optional(),
  since: z.string().transform(parseDuration).optional(),
})
const release = z.strictObject({
  ids: z.array(z.string()).min(1),
  force: z.boolean().optional(),
  dryRun: z.boolean().optional(),
})
const complete = release.extend({ status: z.number(), body: z.string().optional(), contentType: z.string().optional() })

/** The operations of `oncegate keys`, over HTTP. */
export async function keysApi(
  app: FastifyInstance,
  { operator, token }: { operator: Operator; token: string },
): Promise<void> {
  const expected = hash('sha256', token, 'buffer')
  app.addHook('onRequest', async (request, reply) => {
    const given = /^bearer +(.*)/i.exec(request.headers.authorization ?? '')?.[1] ?? ''
    if (timingSafeEqual(hash('sha256', given, 'buffer'), expected)) return
    return reply
      .code(401)
      .header('www-authenticate', 'Bearer')
      .send({ error: 'Send the admin token as a bearer token.' })
  })
  app.setErrorHandler((error: Error & { statusCode?: number }, _, reply) => {
    if (error instanceof z.ZodError) return reply.code(400).send({ error: z.prettifyError(error) })
    return reply.code(error instanceof BadValue ? 400 : (error.statusCode ?? 503)).send({ error: error.message })
  })

  app.get('/', async (request, reply) => {
    const pages = operator.list(filter.parse(request.query))
    return reply.type('application/json').send(Readable.from(asJsonArray(pages)))
  })
  app.get<{ Params: { id: string } }>('/:id', async ({ params }, reply) => {
    return (await operator.show(params.id)) ?? reply.code(404).send({ error: 'No such key.' })
  })
  app.post('/release', async (request) => {
    const { ids, ...options } = release.parse(request.body)
    return operator.resolve(ids, { ...options, by: `admin API, ${request.ip}` })
  })
  app.post('/complete', async (request) => {
    const { ids, status, body = '', contentType, ...options } = complete.parse(request.body)
    const answer = operatorAnswer(status, Buffer.from(body), contentType)
    return operator.resolve(ids, { ...options, answer, by: `admin API, ${request.ip}` })
  })
}
