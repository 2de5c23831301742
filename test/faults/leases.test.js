import { afterEach, expect, test } from 'vitest'
import { sleep, stopAll, until } from '../support/process.js'
import { DEBIT, gauge, idle, listKeys, retry, STORES, stage, UNTIL_SAVED } from '../support/scene.js'

afterEach(stopAll)

const store = { lease: '1s' }

/** A request whose gateway is suspended with the upstream's answer waiting in its socket. */
async function suspendOwner(settings) {
  const scene = await stage({ store, ...settings })
  const other = await scene.another()
  const first = await scene.begin('order-1')
  scene.gateway.signal('SIGSTOP')
  const [{ id }] = await until(async () => {
    const unknown = await listKeys(other, '--unknown')
    return unknown.length > 0 && unknown
  })
  first.answer()
  async function resume() {
    scene.gateway.signal('SIGCONT')
    await first.response
    await idle(scene.gateway)
  }
  return { ...scene, other, id, resume }
}

test('work that outlasts the lease stays "in progress" on every instance and runs once', async () => {
  const { gateway, upstream, another, begin } = await stage({
    store: { lease: '2s' },
    defaults: { onUnknown: 'retry' },
  })
  const other = await another()
  const slow = await begin('order-1')
  for (const end = Date.now() + 4500; Date.now() < end; await sleep(100)) {
    for (const via of [gateway, other]) expect((await via.post('/payments', 'order-1')).code).toBe('in-progress')
  }
  slow.answer()
  expect((await slow.response).status).toBe(201)
  expect((await other.post('/payments', 'order-1')).replayed).toBe(true)
  expect(upstream.runs).toHaveLength(1)
})

test.each(STORES)('after kill -9 the key turns unknown instead of 409 all day, on the %s store', async (on) => {
  const { gateway, upstream, another, begin } = await stage({ on, store, defaults: { lockWait: '100ms' } })
  await begin('order-1', { path: DEBIT })
  await gateway.stop('SIGKILL')
  const restarted = await another({ dir: gateway.dir })
  expect(await retry(restarted, 'order-1', { path: DEBIT })).toMatchObject({ status: 502, code: 'outcome-unknown' })
  expect((await restarted.post(DEBIT, 'order-2')).code).toBe('resource-busy')
  expect(upstream.runs).toHaveLength(1)
})

test('a duplicate that waits for a killed owner is told the outcome is unknown', async () => {
  const { gateway, another, begin } = await stage({ store, defaults: { wait: '50s' } })
  const other = await another()
  await begin('order-1')
  const duplicate = other.post('/payments', 'order-1')
  await until(async () => (await gauge(other, 'oncegate_waiting_requests')) === 1)
  await gateway.stop('SIGKILL')
  expect((await duplicate).code).toBe('outcome-unknown')
})

test('a request killed while it waits for a lock has not run, so its key is free', async () => {
  const { gateway, upstream, another, begin } = await stage({ store, defaults: { lockWait: '10s' } })
  const doomed = await another()
  const holder = await begin('order-1', { path: DEBIT })
  const waiter = doomed.post(DEBIT, 'order-2').catch((error) => error)
  await until(async () => (await gauge(doomed, 'oncegate_waiting_requests')) === 1)
  await doomed.stop('SIGKILL')
  await waiter
  holder.answer()
  const past = ['in-progress', 'resource-busy']
  expect(await retry(gateway, 'order-2', { path: DEBIT, past })).toMatchObject({ status: 201, replayed: false })
  expect(upstream.count('order-2')).toBe(1)
})

test('a suspended owner reads as unknown, and stores its answer when it comes back', async () => {
  const { other, upstream, resume } = await suspendOwner()
  expect((await other.post('/payments', 'order-1')).code).toBe('outcome-unknown')
  await resume()
  expect(await retry(other, 'order-1', UNTIL_SAVED)).toMatchObject({ replayed: true, text: '{"run":1}' })
  expect(upstream.runs).toHaveLength(1)
})

test('an owner that comes back does not overwrite the takeover, running or finished', async () => {
  const { gateway, other, begin, resume } = await suspendOwner({ defaults: { onUnknown: 'retry' } })
  const takeover = await begin('order-1', { via: other })
  await resume()
  expect((await gateway.post('/payments', 'order-1')).code).toBe('in-progress')
  takeover.answer()
  await takeover.response
  expect(await gateway.post('/payments', 'order-1')).toMatchObject({ replayed: true, text: '{"run":2}' })
})

test('a takeover that is refused after the owner came back leaves the key unknown, not running', async () => {
  const { other, id, begin, resume } = await suspendOwner({ defaults: { onUnknown: 'retry' } })
  const takeover = await begin('order-1', { via: other })
  await resume()
  takeover.res.writeHead(429).end()
  await takeover.response
  expect(await listKeys(other, '--unknown')).toMatchObject([{ id }])
  expect(await other.post('/payments', 'order-1')).toMatchObject({ status: 201, replayed: false })
})

test('an owner that comes back does not overwrite what an operator completed', async () => {
  const { gateway, other, id, resume } = await suspendOwner()
  expect((await other.cli(['keys', 'complete', id, '--status', '202'])).code).toBe(0)
  await resume()
  expect(await gateway.post('/payments', 'order-1')).toMatchObject({ status: 202, replayed: true })
})

test('an owner that comes back does not overwrite the run that followed a release', async () => {
  const { gateway, other, id, resume } = await suspendOwner()
  expect((await other.cli(['keys', 'release', id, '--force'])).code).toBe(0)
  expect((await other.post('/payments', 'order-1')).text).toBe('{"run":2}')
  await resume()
  expect(await gateway.post('/payments', 'order-1')).toMatchObject({ replayed: true, text: '{"run":2}' })
})
