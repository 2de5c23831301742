import { afterEach, expect, test } from 'vitest'
import { BIN, oncegate } from '../support/gateway.js'
import { send, startUpstream } from '../support/http.js'
import { freePort, launch, stopAll, until } from '../support/process.js'
import { startRedis } from '../support/redis.js'
import { expectOutcome } from '../support/rig.js'
import { stage } from '../support/scene.js'
import { startSentinel } from '../support/topologies.js'

afterEach(stopAll)

const NAMES_IT = /database 7\b/i

test.each([
  ['one server', startRedis],
  ['Sentinel', startSentinel],
])('on %s, a database that Redis lacks is refused, and database 0 stays empty', async (_kind, start) => {
  const [redis, upstream] = [await start({ args: ['--databases', 2] }), await startUpstream()]
  const primary = (await redis.primary?.()) ?? redis
  const [listen, admin] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`]
  const store = ['--store', `${redis.url}/7`]
  const settings = ['--upstream', upstream.url, ...store]
  // Started by hand, because it never becomes ready.
  const gateway = launch(process.execPath, [BIN, ...settings, '--listen', listen, '--admin-listen', admin])
  const post = () => send(`http://${listen}/pay`, { method: 'POST', headers: { 'idempotency-key': 'order-1' } })
  await expectOutcome(until(post), '503 store-unavailable')
  await until(() => NAMES_IT.test(gateway.stdout), 5000)

  const doctor = await oncegate(['doctor', ...settings])
  expect([doctor.code, doctor.stdout]).toEqual([1, expect.stringMatching(/^fail.*(\/|database )7\b/m)])
  expect((await oncegate(['keys', 'list', ...store])).code).toBe(1)

  await expectOutcome(post(), '503 store-unavailable')
  expect([upstream.runs.length, await primary.client.dbsize()]).toEqual([0, 0])
})

test('a database is used while Redis has it, and refused when Redis comes back without it', async () => {
  const redis = await startRedis()
  const { gateway, upstream } = await stage({ on: { url: `${redis.url}/7` }, store: { timeout: '1s' } })
  await expectOutcome(gateway.post('/pay', 'order-1'), '201')
  expect((await redis.client.info('keyspace')).match(/^db\d+/gm)).toEqual(['db7'])

  await redis.stop()
  const smaller = await startRedis({ port: redis.port, args: ['--databases', 2] })
  await until(() => NAMES_IT.test(gateway.stdout), 10_000)
  await expectOutcome(gateway.post('/pay', 'order-2'), '503 store-unavailable')
  expect([upstream.count('order-2'), await smaller.client.dbsize()]).toEqual([0, 0])
})
