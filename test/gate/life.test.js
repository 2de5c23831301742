import { randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { send } from '../support/http.js'
import { freePort, sleep, until } from '../support/process.js'
import { answer, expectOutcome, settled, startScriptedUpstream, useRig } from '../support/rig.js'
import { reset, STORES } from '../support/scene.js'
import { dial, request } from '../support/wire.js'

describe.each(STORES)('the life of a key on %s', (store) => {
  let latePort
  const rig = useRig(store, async () => {
    latePort = await freePort()
    return {
      routes: [
        { match: 'POST /not-up-yet', upstream: `http://127.0.0.1:${latePort}` },
        { match: 'POST /impatient', timeout: '200ms' },
        { match: 'POST /deadline', timeout: '200ms', deadline: '600ms' },
        { match: 'POST /brief', ttl: '300ms' },
        { match: 'POST /small', maxStoredResponse: '1KiB' },
        { match: 'POST /classes', release: ['4xx', 500] },
        { match: 'POST /idempotent', onUnknown: 'retry' },
      ],
    }
  })

  /** Has the upstream answer a new key with `handler`, then retries on the other gateway. */
  async function firstThenRetry(handler, path = '/pay') {
    const key = randomUUID()
    rig.upstream.next(key, handler)
    const first = await rig.a.post(path, key)
    const retry = await rig.b.post(path, key)
    expect(retry.id).toMatch(/^[0-9a-f]{24}$/)
    expect(retry.id).toBe(first.id)
    return { first, retry, runs: rig.upstream.count(key) }
  }

  test.each([200, 201, 302, 303, 400, 402, 422, 500])(
    'a retry after %i gets the answer, and does not run',
    async (status) => {
      const { first, retry, runs } = await firstThenRetry(answer(status, {}, 'the answer'))
      await expectOutcome(first, `${status}`)
      await expectOutcome(retry, `${status} replayed`)
      expect([first.text, retry.text, runs]).toEqual(['the answer', 'the answer', 1])
    },
  )

  test.each([401, 403, 404, 405, 407, 421, 425, 429])('a refusal with %i does not stick', async (status) => {
    const { first, retry, runs } = await firstThenRetry(answer(status, {}, 'not now'))
    await expectOutcome(retry, '201')
    expect([first.status, first.text, runs]).toEqual([status, 'not now', 2])
  })

  test.each([
    [400, '201'],
    [499, '201'],
    [500, '201'],
    [501, '501 replayed'],
  ])('with release: [4xx, 500], a retry after %i gets %s', async (status, expected) => {
    await expectOutcome((await firstThenRetry(answer(status), '/classes')).retry, expected)
  })

  test.each([
    [502, {}],
    [503, {}],
    [504, {}],
    [502, { 'retry-after': '1' }],
  ])('%i with headers %j may come from a hop that gave up, so the key is unknown', async (status, headers) => {
    const { first, retry, runs } = await firstThenRetry(answer(status, headers, 'from a hop'))
    expect([first.status, first.text, runs]).toEqual([status, 'from a hop', 1])
    await expectOutcome(retry, '502 outcome-unknown')
  })

  test('a connection lost after sending is not read as "did not run"', async () => {
    const { first, retry, runs } = await firstThenRetry(reset)
    await expectOutcome(first, '502 outcome-unknown')
    await expectOutcome(retry, '502 outcome-unknown')
    expect(runs).toBe(1)
  })

  test('with onUnknown: retry, one retry takes over, and leaves the key unknown if it is refused', async () => {
    const key = randomUUID()
    rig.upstream.next(key, reset)
    await expectOutcome(rig.a.post('/idempotent', key), '502 outcome-unknown')
    const takeover = await rig.begin('/idempotent', key)
    await expectOutcome(rig.b.post('/idempotent', key), '409 in-progress')
    await expectOutcome(takeover.finish(answer(429)), '429')
    await expectOutcome(rig.b.post('/idempotent', key, { body: { amount: 1 } }), '422 key-reused')
    await expectOutcome(rig.b.post('/idempotent', key), '201')
    await expectOutcome(rig.a.post('/idempotent', key), '201 replayed')
  })

  describe.each([
    ['a UUID', randomUUID],
    ['a plain key', () => `order-${Math.random()}`],
  ])('redirects under %s', (_kind, newKey) => {
    test.each([307, 308])('a chain of %i is followed once, and replayed hop by hop', async (status) => {
      const key = newKey()
      rig.upstream.next(
        key,
        answer(status, { location: 'second?v=2' }),
        answer(status, { location: `${rig.a.url}/v3/third` }),
      )
      for (const suffix of ['', ' replayed']) {
        await expectOutcome(rig.a.post('/v1/first', key), `${status}${suffix}`)
        await expectOutcome(rig.b.post('/v1/second?v=2', key), `${status}${suffix}`)
        await expectOutcome(rig.a.post('/v3/third', key), `201${suffix}`)
      }
      expect(rig.upstream.seen(key).map((run) => run.url)).toEqual(['/v1/first', '/v1/second?v=2', '/v3/third'])
    })

    test('a redirect opens its Location to the key, and nothing else', async () => {
      const key = newKey()
      rig.upstream.next(key, answer(308, { location: '/pay/' }))
      await rig.a.post('/pay', key)
      await expectOutcome(rig.b.post('/refund', key), '422 key-reused')
      await expectOutcome(rig.b.post('/pay/', key), '201')
      await expectOutcome(rig.b.post('/pay/', key, { body: { amount: 1 } }), '422 key-reused')
      expect(rig.upstream.count(key)).toBe(2)
    })
  })

  test('a request that never reached the upstream leaves its key free', async () => {
    const key = randomUUID()
    await expectOutcome(rig.a.post('/not-up-yet', key), '502 upstream-unreachable')
    const late = await startScriptedUpstream(undefined, { port: latePort })
    await expectOutcome(rig.b.post('/not-up-yet', key), '201')
    expect(late.count(key)).toBe(1)
  })

  test('a duplicate of a running request gets 409, and the answer afterwards', async () => {
    const key = randomUUID()
    const first = await rig.begin('/pay', key)
    await expectOutcome(rig.b.post('/pay', key), '409 in-progress')
    await expectOutcome(rig.b.post('/pay', key, { body: { amount: 1 } }), '422 key-reused')
    const { text } = await first.finish()
    expect((await expectOutcome(rig.b.post('/pay', key), '201 replayed')).text).toBe(text)
  })

  test.each([
    ['before the answer', () => {}],
    ['in mid-answer', (res) => res.write('first half, ')],
  ])('a client that hangs up %s cancels neither the call nor its record', async (when, start) => {
    const key = randomUUID()
    const first = await rig.begin('/pay', key)
    start(first.res)
    await expectOutcome(rig.b.post('/pay', key), '409 in-progress')
    first.leave()
    await first.response
    await expectOutcome(rig.a.post('/pay', key), '409 in-progress')
    expect(first.res.destroyed).toBe(false)
    first.res.end('the end')
    const retry = await expectOutcome(settled(rig.b, '/pay', key), '200 replayed')
    expect(retry.text).toBe(when === 'in mid-answer' ? 'first half, the end' : 'the end')
  })

  test('a client that leaves in mid-upload leaves its key free', async () => {
    const key = randomUUID()
    const { socket } = dial(rig.a.port)
    const lines = Object.entries({ 'Idempotency-Key': key, 'Content-Length': 14 })
    await new Promise((resolve) => socket.end(request('POST', '/pay', lines, '{"amo'), resolve))
    await expectOutcome(rig.b.post('/pay', key), '201')
    expect(rig.upstream.count(key)).toBe(1)
  })

  test('an answer that comes after the 504 is stored', async () => {
    const key = randomUUID()
    const first = await rig.begin('/impatient', key)
    await expectOutcome(first.response, '504 upstream-timeout')
    await expectOutcome(rig.b.post('/impatient', key), '409 in-progress')
    first.finish(answer(201, {}, 'late'))
    expect((await expectOutcome(settled(rig.b, '/impatient', key), '201 replayed')).text).toBe('late')
  })

  test('an upstream that is silent past the deadline leaves the key unknown', async () => {
    const key = randomUUID()
    await expectOutcome((await rig.begin('/deadline', key)).response, '504 upstream-timeout')
    await expectOutcome(settled(rig.b, '/deadline', key), '502 outcome-unknown')
    expect(rig.upstream.count(key)).toBe(1)
  })

  test('an answer too large to store is delivered whole, and its retry gets 410', async () => {
    const body = 'x'.repeat(300_000)
    const { first, retry, runs } = await firstThenRetry(answer(201, {}, body), '/small')
    await expectOutcome(retry, '410 response-unavailable')
    expect([first.text === body, retry.json().originalStatus, runs]).toEqual([true, 201, 1])
  })

  test.each([[{}], [{ 'content-length': 100 }]])(
    'an answer cut off with headers %j does not look whole',
    async (headers) => {
      const key = randomUUID()
      const first = await rig.begin('/pay', key)
      first.res.writeHead(201, headers).write('half', () => first.res.socket.end())
      expect(await first.response).toHaveProperty('error')
      const retry = await expectOutcome(settled(rig.b, '/pay', key), '410 response-unavailable')
      expect([retry.json().originalStatus, rig.upstream.count(key)]).toEqual([201, 1])
    },
  )

  test('a key runs again once its ttl is over, and replays do not prolong it', async () => {
    const key = randomUUID()
    const start = Date.now()
    await rig.a.post('/brief', key)
    await expectOutcome(
      until(async () => rig.b.post('/brief', key).then((retry) => !retry.replayed && retry)),
      '201',
    )
    expect(Date.now() - start).toBeGreaterThanOrEqual(300)
  })

  test('a running request keeps its key for longer than ttl', async () => {
    const key = randomUUID()
    const first = await rig.begin('/brief', key)
    await sleep(400)
    await expectOutcome(rig.b.post('/brief', key), '409 in-progress')
    await expectOutcome(first.finish(), '201')
  })

  test.each(['PUT', 'PATCH', 'DELETE', 'GET', 'HEAD', 'OPTIONS'])(
    '%s with a key is protected only if it writes',
    async (method) => {
      const headers = { 'idempotency-key': randomUUID() }
      const writes = ['PUT', 'PATCH', 'DELETE'].includes(method)
      await send(`${rig.a.url}/pay`, { method, headers })
      await expectOutcome(send(`${rig.b.url}/pay`, { method, headers }), writes ? '201 replayed' : '201')
    },
  )
})
