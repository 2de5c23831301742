import { once } from 'node:events'
import { createServer } from 'node:https'
import { afterEach, describe, expect, test } from 'vitest'
import { startUpstream } from '../support/http.js'
import { onStop, sleep, stopAll } from '../support/process.js'
import { DEBIT, idle, reset, retry, STORES, stage } from '../support/scene.js'
import { makeCertificate } from '../support/tls.js'

afterEach(stopAll)

describe.each(STORES)('on the %s store', (on) => {
  test('a refused connection frees the key and its lock, because nothing was sent', async () => {
    const { gateway, upstream } = await stage({ on })
    await upstream.stop()
    const refused = await gateway.post(DEBIT, 'order-1')
    expect(refused).toMatchObject({ status: 502, code: 'upstream-unreachable' })
    expect(refused.json().retryable).toBe(true)

    const restarted = await startUpstream(undefined, { port: upstream.port })
    expect(await gateway.post(DEBIT, 'order-1')).toMatchObject({ status: 201, replayed: false })
    expect(restarted.runs).toHaveLength(1)
  })

  test('an upstream that commits and then loses the connection is never asked again', async () => {
    const { gateway, upstream, next } = await stage({ on })
    const endings = {
      reset,
      close: (_run, res) => res.socket.end(),
      'half-a-head': (_run, res) => res.socket.end('HTTP/1.1 201 Created\r\nContent-Le'),
      'not-http': (_run, res) => res.socket.end('segmentation fault\r\n\r\n'),
      'only-a-hint': (_run, res) => res.socket.end('HTTP/1.1 103 Early Hints\r\n\r\n'),
    }
    for (const [key, ending] of Object.entries(endings)) {
      // A pooled connection is where HTTP clients are most tempted to send again.
      await gateway.post('/payments', `before-${key}`)
      next(ending)
      expect(await gateway.post('/payments', key), key).toMatchObject({ status: 502, code: 'outcome-unknown' })
      expect(await gateway.post('/payments', key), key).toMatchObject({ status: 502, code: 'outcome-unknown' })
      expect(upstream.count(key), key).toBe(1)
    }
  })

  test('a 502, 503 or 504 is passed on and leaves the key unknown', async () => {
    const { gateway, upstream, next } = await stage({ on })
    for (const status of [502, 503, 504]) {
      const key = `order-${status}`
      next((_run, res) => res.writeHead(status).end('a hop gave up'))
      expect(await gateway.post('/payments', key)).toMatchObject({ status, text: 'a hop gave up' })
      expect((await gateway.post('/payments', key)).code).toBe('outcome-unknown')
      expect(upstream.count(key)).toBe(1)
    }
  })

  test('an answer that comes after the 504 is stored for the retry', async () => {
    const { gateway, upstream, begin } = await stage({ on, defaults: { timeout: '500ms' } })
    const slow = await begin('order-1')
    expect(await slow.response).toMatchObject({ status: 504, code: 'upstream-timeout' })
    expect((await gateway.post('/payments', 'order-1')).code).toBe('in-progress')
    slow.answer()
    expect(await retry(gateway, 'order-1')).toMatchObject({ status: 201, replayed: true, text: '{"run":1}' })
    expect(upstream.runs).toHaveLength(1)
  })

  test('an upstream that stalls past the deadline is hung up on, and the key is unknown', async () => {
    const { gateway, upstream, begin } = await stage({ on, defaults: { timeout: '300ms', deadline: '1s' } })
    const stalled = await begin('order-1')
    await once(stalled.res, 'close')
    expect((await stalled.response).code).toBe('upstream-timeout')
    expect(await retry(gateway, 'order-1')).toMatchObject({ status: 502, code: 'outcome-unknown' })
    expect(upstream.runs).toHaveLength(1)
  })

  test('a client that hangs up before the timeout still finds the late answer', async () => {
    const { gateway, upstream, begin } = await stage({ on, defaults: { timeout: '300ms' } })
    const client = new AbortController()
    const slow = await begin('order-1', { signal: client.signal })
    client.abort()
    await sleep(500)
    slow.answer()
    await idle(gateway)
    expect(await gateway.post('/payments', 'order-1')).toMatchObject({ status: 201, replayed: true })
    expect(upstream.runs).toHaveLength(1)
  })

  test('an unknown key outlives ttl, and is forgotten only after unknownTtl', async () => {
    const defaults = { ttl: '200ms', unknownTtl: '2s', timeout: '500ms', deadline: '500ms', lockWait: '100ms' }
    const { gateway, lose } = await stage({ on, defaults })
    const before = Date.now()
    await lose('order-1')
    expect(await retry(gateway, 'order-1', { past: ['outcome-unknown'] })).toMatchObject({ replayed: false })
    expect(Date.now() - before).toBeGreaterThanOrEqual(2000)
  })

  test('a short unknownTtl does not free the key of a request that is still running', async () => {
    const { gateway, begin } = await stage({ on, defaults: { unknownTtl: '100ms' } })
    await begin('order-1')
    await sleep(400)
    expect((await gateway.post('/payments', 'order-1')).code).toBe('in-progress')
  })

  test('an unknown outcome keeps its lock until deadline plus lease, as the upstream may still be working', async () => {
    const defaults = { timeout: '1s', deadline: '1s', lockWait: '100ms' }
    const { gateway, lose } = await stage({ on, defaults, store: { lease: '1s' } })
    const before = Date.now()
    await lose('order-1', { path: DEBIT })
    expect((await retry(gateway, 'order-2', { path: DEBIT, past: ['resource-busy'] })).status).toBe(201)
    expect(Date.now() - before).toBeGreaterThanOrEqual(2000)
  })
})

test('a failed TLS handshake frees the key, because nothing was sent', async () => {
  const tls = makeCertificate()
  const server = createServer(tls, (_req, res) => res.writeHead(201).end())
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onStop(() => server.close().closeAllConnections())
  const { gateway, another } = await stage({ upstream: `https://127.0.0.1:${server.address().port}` })
  expect((await gateway.post('/payments', 'order-1')).code).toBe('upstream-unreachable')

  const trusting = await another({ env: tls.env })
  expect(await trusting.post('/payments', 'order-1')).toMatchObject({ status: 201, replayed: false })
})
