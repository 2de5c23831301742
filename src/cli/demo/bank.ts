import { randomUUID } from 'node:crypto'
import type { AddressInfo } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import Fastify from 'fastify'
import type { Address } from '../../base/address.js'

export const OPENING_BALANCE = 100
/** The gap between reading a balance and changing it, as a database round trip would make. */
const THINKING_MS = 50

export interface Bank {
  url: string
  close(): Promise<void>
}

interface Movement {
  Params: { id: string }
  Body: { amount: number; from: string; to: string }
}

/** A bank with the usual faults: it knows no idempotency keys, and checks a balance before it changes it. */
export async function startBank(address: Address): Promise<Bank> {
  const balances = new Map<string, number>()
  const balanceOf = (id: string): number => balances.get(id) ?? OPENING_BALANCE
  const app = Fastify({ forceCloseConnections: true })

  const route = (
    url: string,
    required: string[],
    accounts: (id: string, body: Movement['Body']) => { from?: string; to?: string },
  ): void => {
    const properties = {
      amount: { type: 'number', exclusiveMinimum: 0 },
      from: { type: 'string' },
      to: { type: 'string' },
    }
    app.post<Movement>(
      url,
      { schema: { body: { type: 'object', properties, required } } },
      async ({ params, body }, reply) => {
        const { from, to } = accounts(params.id, body)
        const isCovered = from === undefined || balanceOf(from) >= body.amount
        await sleep(THINKING_MS)
        if (!isCovered) return reply.code(402).send({ error: 'insufficient funds' })
        if (from !== undefined) balances.set(from, balanceOf(from) - body.amount)
        if (to !== undefined) balances.set(to, balanceOf(to) + body.amount)
        return reply
          .code(201)
          .send({ id: randomUUID(), amount: body.amount, balance: balanceOf((from ?? to) as string) })
      },
    )
  }
  route('/accounts/:id/debit', ['amount'], (id) => ({ from: id }))
  route('/accounts/:id/credit', ['amount'], (id) => ({ to: id }))
  route('/transfers', ['amount', 'from', 'to'], (_, body) => body)
  app.get<Movement>('/accounts/:id', async ({ params: { id } }) => ({ id, balance: balanceOf(id) }))

  await app.listen(address)
  return { url: `http://127.0.0.1:${(app.server.address() as AddressInfo).port}`, close: () => app.close() }
}
