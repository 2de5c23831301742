import { randomBytes, randomUUID } from 'node:crypto'
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest'
import { send } from '../support/http.js'
import { freePort, stopAll, until } from '../support/process.js'
import { answer, expectOutcome, outcome } from '../support/rig.js'
import { gauge, idle, LOCKED_ROUTE, listKeys, recordName, retry, stage, UNTIL_SAVED } from '../support/scene.js'
import { startCluster } from '../support/topologies.js'

const debit = (account) => ({ path: `/accounts/${account}/debit` })
const fenceOf = (run) => BigInt(run.headers['oncegate-fence'])
const logged = (gateway, msg) => gateway.logs().filter((line) => line.msg === msg)
const someKeys = (count) => Array.from({ length: count }, (_, index) => (index % 2 ? randomUUID() : `order-${index}`))

function payment(run, res) {
  const fixed = { object: 'payment', status: 'succeeded', currency: 'usd', description: 'Thank you for your order' }
  res.writeHead(201, { 'content-type': 'application/json' }).end(JSON.stringify({ id: run.number, ...fixed }))
}

/** Runs each key through the gateway. The result checks that another one replays them all. */
async function runAll({ gateway, upstream }, keys, optionsFor = () => ({})) {
  const answers = await Promise.all(keys.map((key) => retry(gateway, key, optionsFor(key))))
  expect(new Set(answers.map(outcome))).toEqual(new Set(['201']))
  async function expectReplays(other) {
    const replays = await Promise.all(keys.map((key) => retry(other, key, optionsFor(key))))
    expect(keys.filter((key) => upstream.count(key) > 1).length, 'keys that ran twice').toBe(0)
    expect(replays).toMatchObject(answers.map(({ text }) => ({ status: 201, replayed: true, text })))
  }
  return { answers, expectReplays }
}

describe.each([
  { how: 'empty', snapshot: false },
  { how: 'empty, with encryption', snapshot: false, encryptionKeys: [randomBytes(32).toString('base64')] },
  { how: 'from an older snapshot', snapshot: true },
])('Redis is killed and comes back $how', ({ snapshot, encryptionKeys }) => {
  // Everything happens through `gateway` before the crash, and the retries go to `other`.
  let scene, gateway, other, upstream, killedAt
  const before = {}
  const asUser = (key) => ({ path: '/orders', headers: { 'x-user': `user-of-${key}` } })
  const large = randomBytes(300_000).toString('base64')

  beforeAll(async () => {
    scene = await stage({
      handler: payment,
      store: { encryptionKeys },
      defaults: { lockWait: '200ms' },
      routes: [LOCKED_ROUTE, { match: 'POST /orders', caller: 'header.X-User' }],
    })
    ;({ gateway, upstream } = scene)
    other = await scene.another()
    const { redis, begin, lose, next } = scene

    before.early = await runAll(scene, ['early', randomUUID()])
    const [finishing, refused] = [await begin('finishing', debit(1)), await begin('refused')]
    if (snapshot) await redis.client.save()
    payment(finishing.run, finishing.res)
    answer(429)(refused.run, refused.res)
    before.finished = await expectOutcome(finishing.response, '201')
    await expectOutcome(refused.response, '429')

    before.keys = await runAll(scene, someKeys(200))
    // Until the route has a dictionary, which makes a record smaller than its answer.
    let batch = 0
    await until(async () => {
      const keys = Array.from({ length: 40 }, (_, index) => `named-${batch}-${index}`)
      batch++
      before.named = await runAll(scene, keys, asUser)
      before.firstNamed ??= before.named
      const size = ({ answers }) => redis.client.strlen(recordName(answers[0].id))
      return (await size(before.named)) < (await size(before.firstNamed)) - 60
    })
    await expectOutcome(gateway.post('/payments', 'guarded'), '201')
    next(answer(201, {}, large))
    await expectOutcome(gateway.post('/payments', 'large'), '201')
    before.unknownId = await lose('unknown', debit(2))
    before.running = await begin('running', debit(3))
    await begin(undefined, debit(4))

    killedAt = Date.now()
    await redis.restart()
  })
  afterAll(stopAll)

  test('plain keys and UUIDs replay', async () => {
    await before.keys.expectReplays(other)
    await before.early.expectReplays(other)
  })

  test('a key is still refused to another request and to another caller', async () => {
    await expectOutcome(retry(other, 'guarded', { body: { amount: 1 } }), '422 key-reused')
    await expectOutcome(retry(other, 'guarded', { headers: { authorization: 'Bearer b' } }), '422 caller-mismatch')
  })

  test("named callers' keys replay, with or without a dictionary", async () => {
    await before.firstNamed.expectReplays(other)
    await before.named.expectReplays(other)
  })

  test('a large answer replays or gives 410', async () => {
    const response = await retry(other, 'large')
    expect(outcome(response)).toBeOneOf(['201 replayed', '410 response-unavailable'])
    if (response.replayed) expect(response.text === large).toBe(true)
    expect(upstream.count('large')).toBe(1)
  })

  test('a request that ended just before has its answer, and its lock is free', async () => {
    expect(await retry(other, 'finishing', debit(1))).toMatchObject({ replayed: true, text: before.finished.text })
    await expectOutcome(retry(other, 'after-finishing', debit(1)), '201')
  })

  test('a key that the upstream refused is free', async () => {
    await expectOutcome(retry(other, 'refused'), '201')
  })

  test('an unknown key blocks and keeps its lock until the operator releases it', async () => {
    await expectOutcome(retry(other, 'unknown', debit(2)), '502 outcome-unknown')
    await expectOutcome(retry(other, 'after-unknown', debit(2)), '409 resource-busy')
    expect(await listKeys(other, '--unknown')).toMatchObject([{ id: before.unknownId, key: 'unknown' }])
    expect((await other.cli(['keys', 'release', before.unknownId, '--force'])).code).toBe(0)
    await expectOutcome(retry(other, 'unknown', debit(2)), '201')
  })

  test('a running request keeps its key and its lock, and then stores its answer', async () => {
    const { running } = before
    await expectOutcome(retry(other, 'running', { ...debit(3), past: ['store-unavailable'] }), '409 in-progress')
    await expectOutcome(retry(other, 'after-running', debit(3)), '409 resource-busy')
    running.answer()
    const { text } = await expectOutcome(running.response, '201')
    expect(await retry(other, 'running', debit(3))).toMatchObject({ replayed: true, text })
    await expectOutcome(retry(other, 'after-running', debit(3)), '201')
    expect(fenceOf(upstream.runs.at(-1))).toBeGreaterThan(fenceOf(running.run))
  })

  test('a running request without a key keeps its lock', async () => {
    await expectOutcome(retry(other, undefined, debit(4)), '409 resource-busy')
  })

  test('the loss is logged and counted', async () => {
    const [line, ...more] = await until(
      () => logged(gateway, 'store lost data')[0] && logged(gateway, 'store lost data'),
      5000,
    )
    expect(more).toEqual([])
    expect(line.restored).toBeGreaterThan(200)
    expect(new Date(line.lostBefore).toISOString()).toBe(line.lostBefore)
    // This gateway remembers all its keys, so nothing as late as the crash can be lost for good.
    expect(Date.parse(line.lostBefore)).toBeLessThan(killedAt)
    const metric = (name) => gauge(gateway, `oncegate_${name}`)
    expect(await metric('store_changes_total')).toBe(1)
    expect(await metric('store_losses_total')).toBe(1)
    expect(await metric('restored_keys_total')).toBe(line.restored)
    expect(await metric('store_lost_before_timestamp_seconds')).toBeCloseTo(Date.parse(line.lostBefore) / 1000, -1)
  })
})

describe('when Redis restarts', () => {
  afterEach(stopAll)

  test('nothing new is admitted until a paused gateway has written back, and a second loss is mended too', async () => {
    const scene = await stage({ store: { timeout: '500ms', lease: '1m' } })
    const { gateway, redis, upstream } = scene
    const other = await scene.another()
    const { expectReplays } = await runAll(scene, someKeys(20))
    await idle(gateway)

    gateway.signal('SIGSTOP')
    const second = await redis.restart()
    // Long enough for a gateway that does not wait to have reconnected.
    for (const end = Date.now() + 1500; Date.now() < end; ) {
      const held = [other.post('/payments', 'order-0'), other.post(debit(1).path)]
      for (const response of held) await expectOutcome(response, '503 store-unavailable')
    }
    expect(upstream.runs).toHaveLength(20)
    gateway.signal('SIGCONT')
    await expectReplays(other)

    await second.restart()
    await expectReplays(other)
  })

  test('a gateway that started during the outage waits for those that remember', async () => {
    const scene = await stage()
    const { expectReplays } = await runAll(scene, someKeys(20))
    await scene.redis.stop()
    const port = await freePort()
    const starting = scene.another({ port })
    // It is not ready without its store, but it listens.
    const url = `http://127.0.0.1:${port}`
    await until(() => send(url))
    const headers = (key) => ({ 'content-type': 'application/json', 'idempotency-key': key })
    const post = (path, key) => send(url, { method: 'POST', path, headers: headers(key), body: '{"amount":100}' })
    await Promise.all([expectReplays({ post }), scene.redis.restart(), starting])
  })

  test('a dead gateway is not waited for for ever', async () => {
    const scene = await stage({ store: { lease: '1s' } })
    const doomed = await scene.another()
    await expectOutcome(retry(doomed, 'forgotten'), '201')
    const { expectReplays } = await runAll(scene, someKeys(20))
    await doomed.stop('SIGKILL')
    await scene.redis.restart()
    await expectOutcome(retry(scene.gateway, 'new', debit(1)), '201')
    await expectReplays(scene.gateway)
  })

  test("with all its data, an operator's decisions stand and no loss is reported", async () => {
    const scene = await stage({ defaults: { lockWait: '200ms' } })
    const { gateway, redis, lose } = scene
    const { expectReplays } = await runAll(scene, someKeys(20))
    const [released, completed] = [await lose('released', debit(1)), await lose('completed', debit(2))]
    const decisions = await Promise.all([
      gateway.cli(['keys', 'release', released, '--force']),
      gateway.cli(['keys', 'complete', completed, '--status', '202']),
    ])
    expect(decisions).toMatchObject([{ code: 0 }, { code: 0 }])
    await redis.client.save()
    await redis.restart()

    await expectOutcome(retry(gateway, 'released', debit(1)), '201')
    await expectOutcome(retry(gateway, 'completed', debit(2)), '202 replayed')
    await expectOutcome(retry(gateway, 'after-completed', debit(2)), '201')
    await expectReplays(gateway)
    await until(() => logged(gateway, 'store lost nothing').length === 1, 5000)
    expect(logged(gateway, 'store lost data')).toEqual([])
    expect(await gauge(gateway, 'oncegate_store_changes_total')).toBe(1)
    expect(await gauge(gateway, 'oncegate_store_losses_total')).toBe(0)
  })

  test('Cluster: the node that holds the locks comes back empty', async () => {
    const cluster = await startCluster()
    const scene = await stage({ on: cluster, defaults: { lockWait: '200ms' } })
    const other = await scene.another()
    const { expectReplays } = await runAll(scene, someKeys(100))
    const running = await scene.begin('running', debit(1))
    const locks = await Promise.all(cluster.primaries.map(({ client }) => client.keys('og:{lk}*')))
    await cluster.primaries[locks.findIndex((names) => names.length > 0)].restart()

    await expectReplays(other)
    await expectOutcome(retry(other, 'next', debit(1)), '409 resource-busy')
    running.answer()
    await expectOutcome(retry(other, 'running', { ...debit(1), ...UNTIL_SAVED }), '201 replayed')
    await expectOutcome(retry(other, 'next', debit(1)), '201')
  })
})
