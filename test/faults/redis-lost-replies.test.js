import { afterEach, describe, expect, test } from 'vitest'
import { sleep, stopAll, until } from '../support/process.js'
import { startRedis } from '../support/redis.js'
import { startRelay } from '../support/relay.js'
import { DEBIT, idle, retry, stage } from '../support/scene.js'

afterEach(stopAll)

const RECORD = /og:\{[0-9a-f]{2}\}[0-9a-f]{22}/
const LOCK = /og:\{lk\}/

async function behindRelay(store = { timeout: '1s' }) {
  const redis = await startRedis()
  const relay = await startRelay(redis.port)
  const scene = await stage({ on: { url: `redis://127.0.0.1:${relay.port}` }, store })
  // Loads the scripts, so that the command caught below is one that Redis would carry out.
  await retry(scene.gateway, 'warm-up', { path: '/accounts/1/debit' })
  await idle(scene.gateway)

  /** Holds one direction of the connection that next names a matching Redis key. */
  const catchNext = (pattern, direction) =>
    new Promise((resolve) => {
      relay.onRequest = (chunk, link) => {
        const [name] = chunk.toString('latin1').match(pattern) ?? []
        if (!name) return
        relay.onRequest = undefined
        link[direction].hold()
        resolve({ link, name })
      }
    })

  /** Lets held commands reach Redis, long after their sender gave up. */
  async function deliver(link) {
    link.dropClient()
    link.toServer.release()
    await until(() => !relay.links.has(link))
  }
  return { ...scene, redis, relay, catchNext, deliver }
}

describe.each([
  ['a UUID', '6f1c2a9e-3b7d-4c58-9a41-0d2e8f5b7c63'],
  ['a plain key', 'order-1'],
])('a ghost claim on %s', (_kind, key) => {
  test.each(['closes', 'goes silent'])('is cleaned up when the connection %s before the reply', async (how) => {
    const { gateway, upstream, redis, catchNext } = await behindRelay()
    const caught = catchNext(RECORD, 'toClient')
    const first = gateway.post('/payments', key)
    const { link, name } = await caught
    await until(() => redis.client.exists(name))
    if (how === 'closes') link.dropClient()
    expect([201, 503]).toContain((await first).status)
    expect((await retry(gateway, key)).status).toBe(201)
    expect(upstream.count(key)).toBe(1)
  })

  test('does not block the key when it lands after the clean-up', async () => {
    const { gateway, upstream, catchNext, deliver } = await behindRelay()
    const caught = catchNext(RECORD, 'toServer')
    expect((await gateway.post('/payments', key)).code).toBe('store-unavailable')
    await retry(gateway, 'after-reconnecting')
    await idle(gateway)
    await deliver((await caught).link)
    expect(await retry(gateway, key)).toMatchObject({ status: 201, replayed: false })
    expect(upstream.count(key)).toBe(1)
  })
})

test('a ghost claim that lands after the retry has run leaves its answer alone', async () => {
  const { gateway, upstream, catchNext, deliver } = await behindRelay()
  const caught = catchNext(RECORD, 'toServer')
  await gateway.post('/payments', 'order-1')
  const answer = await retry(gateway, 'order-1')
  await deliver((await caught).link)
  expect(await gateway.post('/payments', 'order-1')).toMatchObject({ replayed: true, text: answer.text })
  expect(upstream.count('order-1')).toBe(1)
})

test.each([
  ['whose reply is lost', 'toClient'],
  ['that lands after the clean-up', 'toServer'],
])('a lock grant %s does not block the resource until the deadline', async (_how, direction) => {
  const { gateway, upstream, catchNext, deliver } = await behindRelay()
  const caught = catchNext(LOCK, direction)
  await gateway.post(DEBIT, 'order-1')
  await retry(gateway, 'after-reconnecting')
  await idle(gateway)
  await deliver((await caught).link)
  const past = ['in-progress', 'store-unavailable', 'resource-busy']
  expect((await retry(gateway, 'order-1', { path: DEBIT, past })).status).toBe(201)
  expect(upstream.count('order-1')).toBe(1)
})

test('a save whose reply is lost still gives the client its answer, and then a replay', async () => {
  const { gateway, upstream, begin, catchNext } = await behindRelay()
  const running = await begin('order-1')
  catchNext(RECORD, 'toClient')
  running.answer()
  const { status, text } = await running.response
  expect(status).toBe(201)
  await idle(gateway)
  expect(await retry(gateway, 'order-1')).toMatchObject({ replayed: true, text })
  expect(upstream.count('order-1')).toBe(1)
})

test('a delayed release does not free the key under the retry that has since claimed it', async () => {
  const { gateway, upstream, begin, catchNext, deliver } = await behindRelay()
  const refused = await begin('order-1')
  const caught = catchNext(RECORD, 'toServer')
  refused.res.writeHead(429).end()
  await refused.response
  await retry(gateway, 'after-reconnecting')
  await idle(gateway)
  await begin('order-1')
  await deliver((await caught).link)
  expect((await gateway.post('/payments', 'order-1')).code).toBe('in-progress')
  expect(upstream.count('order-1')).toBe(2)
})

test('connections that die without closing are replaced, including the one that wakes waiters', async () => {
  const { gateway, relay } = await behindRelay()
  const dead = [...relay.links]
  for (const link of dead) link.toClient.hold()
  expect((await gateway.post('/payments', 'order-1')).code).toBe('store-unavailable')
  expect((await retry(gateway, 'order-1')).status).toBe(201)
  await until(() => dead.every((link) => !relay.links.has(link)), 30_000)
})

test('nothing is sent on a grant whose reply took longer than the lease', async () => {
  const { gateway, upstream, catchNext } = await behindRelay({ timeout: '10s', lease: '500ms' })
  const caught = catchNext(LOCK, 'toClient')
  const response = gateway.post(DEBIT)
  const { link } = await caught
  await sleep(1000)
  const released = Date.now()
  link.toClient.release()
  await response
  expect((await retry(gateway, 'order-1', { path: DEBIT })).status).toBe(201)
  // The first request may give up or ask for a new grant. A fence is the time of its grant in microseconds.
  const sent = upstream.runs.filter(({ url }) => url === DEBIT)
  expect(sent).not.toEqual([])
  for (const { headers } of sent) expect(headers['oncegate-fence'] / 1000).toBeGreaterThanOrEqual(released)
})
