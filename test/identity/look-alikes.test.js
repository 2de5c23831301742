import { randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { oncegate } from '../support/gateway.js'
import { until } from '../support/process.js'
import { answer, expectOutcome, useRig } from '../support/rig.js'
import { reset } from '../support/scene.js'

const plainKey = () => `order-${Math.random()}`
const signed = () => ({ headers: { authorization: `HMAC ${randomUUID()}` } })

describe('requests that only look alike', () => {
  const rig = useRig('embedded', {
    routes: [
      { match: 'POST /constant', caller: 'billing' },
      { match: 'POST /host', caller: 'header.Host' },
      { match: 'POST /hook', caller: 'hooks', onUnknown: 'retry' },
      { match: 'POST /either', key: ['header.Idempotency-Key', '{header.X-Tenant-Id}:{body.order}'] },
      { match: 'POST /both', key: '{header.X-Tenant-Id}:{header.Idempotency-Key}', forwardKey: false },
    ],
  })

  async function expectSecond(key, name, expected, path = '/pay') {
    await expectOutcome(rig.a.post(path, key, { headers: { [name]: '1' } }), '201')
    return expectOutcome(rig.a.post(path, key, { headers: { [name]: '2' } }), expected)
  }

  test.each(
    `CloudFront-Viewer-Cert-Subject X-Client-Fingerprint X-SSL-Serial X-Client X-Masquerade-As X-Employee-Id
    X-Subdomain From X-B3-User X-Retry-User`.split(/\s+/),
  )('another %s is another caller', (name) => expectSecond(randomUUID(), name, '422 caller-mismatch'))

  test.each(
    `X-CloudTasks-TaskRetryCount X-AppEngine-TaskRetryCount X-AppEngine-Request-Log-Id X-RetryCount Upstash-Retried
    X-Aws-Sqsd-Receive-Count X-Timer X-Azure-ClientIP X-Client-Port Total-Route-Time`.split(/\s+/),
  )('another %s is a retry', (name) => expectSecond(plainKey(), name, '201 replayed'))

  test('a header that is only part of a key still names the caller, and reaches the upstream', async () => {
    await expectSecond(randomUUID(), 'x-tenant-id', '422 caller-mismatch', '/either')
    await rig.a.post('/both', 'k', { headers: { 'x-tenant-id': 'alice' } })
    expect(rig.upstream.runs.at(-1)).toMatchObject({ key: undefined, headers: { 'x-tenant-id': 'alice' } })
  })

  test('a caller whose key another has used first still cannot use it on two paths', async () => {
    const key = plainKey()
    await expectOutcome(rig.a.post('/a', key, { headers: { authorization: 'x', sudo: 'alice' } }), '201')
    await expectOutcome(rig.a.post('/b', key, { headers: { authorization: 'x' } }), '201')
    await expectOutcome(rig.a.post('/c', key, { headers: { authorization: 'x' } }), '422 key-reused')
  })

  test('a cookie that is a bare token is not logged as a name', async () => {
    const key = randomUUID()
    await rig.a.post('/pay', key, { headers: { cookie: 'c2VjcmV0LW9uZQ==' } })
    const { id } = await rig.a.post('/pay', key, { headers: { cookie: 'c2VjcmV0LXR3bw==' } })
    expect((await until(() => rig.a.logs().find((line) => line.id === id))).differed).toEqual(['cookie.'])
  })

  describe.each(['/constant', '/host'])('on %s, which blocks unknown keys,', (path) => {
    test.each([
      ['answered', answer(201)],
      ['lost', reset],
    ])('a request that was %s does not run again under another spelling and signature', async (_how, ending) => {
      const key = plainKey()
      rig.upstream.next(key, ending)
      await rig.a.post(`${path}/`, key, signed())
      await expectOutcome(rig.a.post(path, key, signed()), '422 key-reused')
    })
  })

  test.each([
    ['/hook?_method=GET', '/hook'],
    ['/hook;x', '/hook/'],
  ])('under onUnknown: retry, a stranger at %s does not use up the key of %s', async (stray, real) => {
    const key = plainKey()
    await expectOutcome(rig.a.post(stray, key), '201')
    await expectOutcome(rig.a.post(real, key, signed()), '201')
    await expectOutcome(rig.a.post(real, key, signed()), '201 replayed')
  })
})

test.each(['userId', 'tenant', 'user_id', 'apikey'])('caller: %s is a slip, not a constant', async (word) => {
  const { code, stderr } = await oncegate([
    'explain',
    'POST',
    '/',
    '--upstream',
    'http://127.0.0.1:1',
    '--caller',
    word,
  ])
  expect([code, stderr]).toEqual([2, expect.stringContaining(`header.${word}`)])
})
