import { randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { send } from '../support/http.js'
import { freePort, launch, tempDir, until } from '../support/process.js'
import { answer, expectOutcome, startScriptedUpstream, useRig } from '../support/rig.js'
import { STORES } from '../support/scene.js'
import { tool } from '../support/tools.js'

const defaults = { lock: ['account:{query.account}'], lockWait: '50ms' }

/** What a retry gets, and what the next request for the same lock gets. */
const FATES = {
  freed: () => ['201', '201'],
  stored: (status) => [`${status} replayed`, '201'],
  unknown: () => ['502 outcome-unknown', '409 resource-busy'],
}

describe.each(STORES)('what a status does to its key and lock, on %s', (store) => {
  const rig = useRig(store, { defaults })

  test.each([
    ...[401, 403, 404, 405, 407, 421, 425, 429].map((status) => [status, 'freed']),
    ...[408, 499, 502, 503, 504, 520, 522, 524, 527, 530].map((status) => [status, 'unknown']),
    ...[400, 409, 423, 498, 500, 501, 505, 519, 531].map((status) => [status, 'stored']),
  ])('%i leaves them %s, with or without Retry-After', async (status, fate) => {
    await expectFate(rig, '/pay', status, fate)
    await expectFate(rig, '/pay', status, fate, { 'retry-after': '5' })
  })

  test('a handler that carries on after a 408 runs once, and shares its lock with nobody', async () => {
    const key = randomUUID()
    const first = await rig.begin('/debit?account=a', key)
    await expectOutcome(first.finish(answer(408)), '408')
    await expectOutcome(rig.b.post('/debit?account=a', key), '502 outcome-unknown')
    await expectOutcome(rig.b.post('/debit?account=a', randomUUID()), '409 resource-busy')
    await expectOutcome(rig.b.post('/debit?account=a'), '409 resource-busy')
    expect(rig.upstream.runs.at(-1)).toBe(first.run)
  })

  test('a keyless request that is answered 408 keeps its lock too', async () => {
    rig.upstream.next('keyless', answer(408))
    await expectOutcome(rig.a.post('/debit?account=b', undefined, { headers: { 'x-label': 'keyless' } }), '408')
    await expectOutcome(rig.b.post('/debit?account=b'), '409 resource-busy')
  })
})

describe('the release and unknown settings', () => {
  const rig = useRig('embedded', {
    defaults,
    routes: [
      { match: 'POST /ranges', unknown: [409, '500-502'], release: ['410-412'] },
      { match: 'POST /classes', unknown: ['5xx'], release: [503, '520-522'] },
      { match: 'POST /released', release: [408, 503] },
      { match: 'POST /doubted', unknown: ['4xx'] },
      { match: 'POST /none', unknown: [] },
    ],
  })

  test.each([
    ['take ranges, with both ends', '/ranges', { unknown: [409, 500, 501, 502], freed: [410, 412], stored: [413] }],
    ['replace the defaults', '/ranges', { stored: [401, 408, 499, 503, 524] }],
    ['let release win where both name a status', '/classes', { unknown: [500, 523, 599], freed: [503, 520, 522] }],
    ['let release win over the default unknown', '/released', { freed: [408, 503], unknown: [504] }],
    ['let the default release win over unknown', '/doubted', { freed: [401, 429], unknown: [400, 409] }],
    ['may be empty', '/none', { stored: [408, 502, 524] }],
  ])('%s', async (_what, path, fates) => {
    for (const [fate, statuses] of Object.entries(fates)) {
      for (const status of statuses) await expectFate(rig, path, status, fate)
    }
  })
})

describe('Varnish between the gateway and the handler', () => {
  let origin
  const rig = useRig('embedded', async () => {
    origin = await startScriptedUpstream()
    return { upstream: await startVarnish(origin.port), defaults }
  })

  test('giving up on a slow handler does not free the key or the lock, although it adds Retry-After', async () => {
    const key = randomUUID()
    const arrival = origin.hold(key)
    const first = await expectOutcome(rig.a.post('/pay?account=a', key), '503')
    expect(first.headers).toMatchObject({ server: 'Varnish', 'retry-after': expect.any(String) })
    ;(await arrival).finish()
    await expectOutcome(rig.a.post('/pay?account=a', key), '502 outcome-unknown')
    await expectOutcome(rig.a.post('/pay?account=a', randomUUID()), '409 resource-busy')
    expect(origin.count(key)).toBe(1)
  })
})

async function expectFate(rig, path, status, fate, headers = {}) {
  const key = randomUUID()
  const target = `${path}?account=${key}`
  const [retry, next] = FATES[fate](status)
  rig.upstream.next(key, answer(status, headers, 'from the upstream'))
  expect((await expectOutcome(rig.a.post(target, key), `${status}`)).text).toBe('from the upstream')
  await expectOutcome(rig.b.post(target, key), retry)
  await expectOutcome(rig.b.post(target, randomUUID()), next)
  expect(rig.upstream.count(key)).toBe(fate === 'freed' ? 2 : 1)
}

/** Varnish with its built-in rules, and little patience. */
async function startVarnish(backendPort) {
  const address = `127.0.0.1:${await freePort()}`
  const varnish = launch(tool('varnishd'), [
    ...['-j', 'none', '-F', '-n', tempDir(), '-T', 'none', '-s', 'malloc,1m', '-l', '1m'],
    ...['-a', address, '-b', `127.0.0.1:${backendPort}`, '-p', 'first_byte_timeout=0.5', '-p', 'thread_pool_min=10'],
  ])
  await until(async () => (await send(`http://${address}`)).status === 201).catch(() => {
    throw new Error(`varnishd did not start:\n${varnish.stdout}${varnish.stderr}`)
  })
  return `http://${address}`
}
