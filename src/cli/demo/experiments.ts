import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { request as httpRequest } from 'node:http'
import { request } from 'undici'
import { OPENING_BALANCE } from './bank.js'

export interface Experiment {
  title: string
  /** The balance that the customer meant to end with. */
  intended: number
  run(debitUrl: string): Promise<unknown>
}

const headersFor = (key: string): Record<string, string> => ({
  'content-type': 'application/json',
  'idempotency-key': key,
})

async function debit(url: string, key: string, amount: number): Promise<void> {
  const { body } = await request(url, {
    method: 'POST',
    headers: headersFor(key),
    body: JSON.stringify({ amount }),
    reset: true,
  })
  await body.dump()
}

/** The connection dies as the answer starts to arrive, so the client never learns what it said. */
async function debitAndLoseAnswer(url: string, key: string, amount: number): Promise<void> {
  const call = httpRequest(url, { method: 'POST', headers: headersFor(key), agent: false })
  call.on('socket', (socket) => socket.prependOnceListener('data', () => socket.destroy()))
  call.on('error', () => {}).end(JSON.stringify({ amount }))
  const [socket] = await once(call, 'socket')
  await once(socket, 'close')
}

export const EXPERIMENTS: Experiment[] = [
  {
    title: 'Debit 30, lose the response, retry',
    intended: OPENING_BALANCE - 30,
    async run(url) {
      const key = randomUUID()
      await debitAndLoseAnswer(url, key, 30)
      await debit(url, key, 30)
    },
  },
  {
    title: 'Debit 30, five copies of one key at once',
    intended: OPENING_BALANCE - 30,
    run(url) {
      const key = randomUUID()
      return Promise.all(Array.from({ length: 5 }, () => debit(url, key, 30)))
    },
  },
  {
    title: 'Debit 100, five different keys at once',
    intended: OPENING_BALANCE - 100,
    run: (url) => Promise.all(Array.from({ length: 5 }, () => debit(url, randomUUID(), 100))),
  },
]

/** Runs an experiment on a new account, and asks the bank what is left. */
export async function measure(experiment: Experiment, via: string, bank: string): Promise<number> {
  const account = `/accounts/${randomUUID()}`
  await experiment.run(`${via}${account}/debit`)
  const { body } = await request(bank + account, { reset: true })
  return ((await body.json()) as { balance: number }).balance
}
