import { randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { expectOutcome, useRig } from '../support/rig.js'
import { STORES } from '../support/scene.js'

const plainKey = () => `order-${Math.random()}`
const undashed = () => randomUUID().replaceAll('-', '')
const undashedV7 = () => undashed().replace(/(?<=^.{12})4/, '7')
const KEYS = { 'a UUID': randomUUID, 'an undashed UUID': undashed, 'a plain key': plainKey }

describe.each(STORES)('the caller table on %s', (store) => {
  const rig = useRig(store)

  describe.each([
    ['a UUID', 'Authorization', randomUUID],
    ['a UUID', 'Sudo', randomUUID],
    ['an undashed UUID', 'Authorization', undashed],
    ['an undashed UUID v7', 'X-Merchant-Id', undashedV7],
    ['a plain key', 'Authorization', plainKey],
    ['a plain key', 'Sudo', plainKey],
    ['a plain key', 'X-Flavour', plainKey],
  ])('under %s, for callers who differ by %s', (_kind, header, newKey) => {
    const as = (who, options) => ({ headers: { [header]: who }, ...options })
    const otherFingerprints = [
      ['/pay', { body: { amount: 5 } }],
      ['/pay?coupon=1', {}],
    ]
    const otherPlaces = [
      ['path', '/refund', {}],
      ['method', '/pay', { method: 'PUT' }],
    ]

    /** Alice uses a new key. `expectRuns` also checks that she still gets her answer. */
    async function usedByAlice() {
      const key = newKey()
      const { text } = await expectOutcome(rig.a.post('/pay', key, as('alice')), '201')
      async function expectRuns(count) {
        expect((await expectOutcome(rig.b.post('/pay', key, as('alice')), '201 replayed')).text).toBe(text)
        expect(rig.upstream.count(key)).toBe(count)
      }
      return { key, expectRuns }
    }

    test('the same caller gets a replay, and cannot use the key for anything else', async () => {
      const { key, expectRuns } = await usedByAlice()
      for (const [path, options] of [...otherFingerprints, ...otherPlaces.map((place) => place.slice(1))]) {
        await expectOutcome(rig.b.post(path, key, as('alice', options)), '422 key-reused')
      }
      await expectRuns(1)
    })

    test('another caller is refused at the same method and path, whatever the fingerprint', async () => {
      const { key, expectRuns } = await usedByAlice()
      for (const [path, options] of [['/pay', {}], ...otherFingerprints]) {
        await expectOutcome(rig.b.post(path, key, as('bob', options)), '422 caller-mismatch')
      }
      await expectRuns(1)
    })

    const separate = newKey === plainKey
    test.each(otherPlaces)(
      `another caller at another %s ${separate ? 'runs' : 'is refused'}`,
      async (_, path, rest) => {
        const { key, expectRuns } = await usedByAlice()
        const post = (gateway, who) => gateway.post(path, key, as(who, rest))
        const first = await expectOutcome(post(rig.b, 'bob'), separate ? '201' : '422 caller-mismatch')
        const retry = await expectOutcome(post(rig.a, 'bob'), separate ? '201 replayed' : '422 caller-mismatch')
        expect(retry.text).toBe(first.text)
        await expectOutcome(post(rig.a, 'carol'), '422 caller-mismatch')
        expect((await post(rig.a, 'alice')).status).toBe(422)
        await expectRuns(separate ? 2 : 1)
      },
    )

    test('callers who race with different bodies run once', async () => {
      const key = newKey()
      const post = (_, n) => (n % 2 ? rig.a : rig.b).post('/pay', key, as(`member-${n}`, { body: { amount: n } }))
      const responses = await Promise.all(Array.from({ length: 12 }, post))
      expect(responses.filter(({ code }) => code === 'caller-mismatch')).toHaveLength(11)
      expect(rig.upstream.count(key)).toBe(1)
    })
  })
})

describe('the headers that tell callers apart', () => {
  const rig = useRig('embedded', {
    routes: [{ match: 'POST /lenient', ignore: ['header.X-Device-Token', 'header.X-Sequence', 'cookie.seen'] }],
  })

  async function expectSecond(expected, key, first, second, path = '/pay') {
    await expectOutcome(rig.a.post(path, key, { headers: first }), '201')
    await expectOutcome(rig.a.post(path, key, { headers: second }), expected)
    expect(rig.upstream.count(key)).toBe(1)
  }
  const expectRefusal = (...parts) => expectSecond('422 caller-mismatch', ...parts)
  const expectReplay = (...parts) => expectSecond('201 replayed', ...parts)

  test.each([
    'Sudo',
    'Impersonate-Group',
    'X-On-Behalf-Of',
    'X-Merchant-Id',
    'ssl-client-subject-dn',
    'X-SSL-Client-S-DN',
    'X-Forwarded-Client-Cert',
    'X-Forwarded-Host',
    'X-Shopify-Shop-Domain',
    'X-Shop-Id',
    'X-Workspace-Id',
    'OpenAI-Project',
    'X-Project-Id',
    'X-App-Id',
    'X-Parse-Application-Id',
  ])('%s says who is asking, under any key', async (name) => {
    for (const newKey of Object.values(KEYS)) {
      await expectRefusal(newKey(), { [name]: 'alice' }, { [name]: 'bob' })
      await expectRefusal(newKey(), { [name]: 'alice' }, {})
      await expectRefusal(newKey(), {}, { [name]: 'bob' })
    }
  })

  test.each(['X-Flavour', 'Mandant', 'X-Zq'])('%s counts under a plain key, and not under a UUID', async (name) => {
    await expectRefusal(plainKey(), { [name]: 'one' }, { [name]: 'two' })
    await expectRefusal(plainKey(), { [name]: 'one' }, {})
    await expectRefusal(plainKey(), {}, { [name]: 'two' })
    await expectReplay(randomUUID(), { [name]: 'one' }, { [name]: 'two' })
    await expectReplay(undashed(), { [name]: 'one' }, { [name]: 'two' })
  })

  test.each([
    ['traceparent', `00-${undashed()}-00f067aa0ba902b7-01`, `00-${undashed()}-b7ad6b7169203331-01`],
    ['tracestate', 'vendor=1', 'vendor=2'],
    ['X-B3-TraceId', undashed(), undashed()],
    ['X-Amzn-Trace-Id', 'Root=1-1', 'Root=1-2'],
    ['X-Cloud-Trace-Context', '1/1', '2/2'],
    ['X-Datadog-Parent-Id', '1', '2'],
    ['sentry-trace', '1-1', '2-2'],
    ['X-Request-Id', randomUUID(), randomUUID()],
    ['X-Correlation-Id', randomUUID(), randomUUID()],
    ['X-Ms-Client-Request-Id', randomUUID(), randomUUID()],
    ['CF-Ray', '1-AMS', '2-FRA'],
    ['X-Retry-Count', '0', '1'],
    ['X-Stainless-Retry-Count', '0', '1'],
    ['X-Envoy-Attempt-Count', '1', '2'],
    ['amz-sdk-request', 'attempt=1; max=3', 'attempt=2; max=3'],
    ['Date', 'Mon, 01 Jan 2024 00:00:00 GMT', 'Mon, 01 Jan 2024 00:00:05 GMT'],
    ['X-Amz-Date', '20240101T000000Z', '20240101T000005Z'],
    ['X-Forwarded-For', '192.0.2.1', '192.0.2.2'],
    ['X-Real-IP', '192.0.2.1', '192.0.2.2'],
    ['CF-Connecting-IP', '192.0.2.1', '192.0.2.2'],
    ['Forwarded', 'for=192.0.2.1', 'for=192.0.2.2'],
    ['Via', '1.1 one', '1.1 two'],
    ['Connection', 'keep-alive', 'close'],
    ['Accept', 'application/json', '*/*'],
    ['Accept-Encoding', 'gzip', 'identity'],
    ['Accept-Language', 'en', 'de'],
    ['User-Agent', 'app/1', 'app/2'],
    ['X-CSRF-Token', 'one', 'two'],
    ['X-XSRF-TOKEN', 'one', 'two'],
    ['X-CSRFToken', 'one', 'two'],
  ])('%s may differ between attempts', async (name, first, second) => {
    for (const newKey of Object.values(KEYS)) {
      await expectReplay(newKey(), { [name]: first }, { [name]: second })
      await expectReplay(newKey(), {}, { [name]: second })
    }
  })

  test('a Forwarded header that names another host is another caller', async () => {
    const to = (host) => ({ forwarded: `for=192.0.2.1;host=${host}` })
    for (const newKey of Object.values(KEYS)) await expectRefusal(newKey(), to('one.test'), to('two.test'))
  })

  test('a retry may frame and space the same JSON differently', async () => {
    const key = plainKey()
    await expectOutcome(rig.a.post('/pay', key, { body: '{"amount":100}' }), '201')
    await expectOutcome(rig.a.post('/pay', key, { body: '{ "amount": 100 }' }), '201 replayed')
    const headers = { 'transfer-encoding': 'chunked', 'content-type': 'application/json; charset=utf-8' }
    await expectOutcome(rig.a.post('/pay', key, { headers }), '201 replayed')
    await expectOutcome(rig.a.post('/pay', `"${key}"`), '201 replayed')
  })

  describe.each(Object.entries(KEYS))('under %s', (_kind, newKey) => {
    test.each([
      ['sid=1; _ga=GA1.1.1', 'sid=1; _ga=GA1.1.2'],
      ['sid=1', 'sid=1; _ga_X1Y2=GS1.1; _gid=2; _fbp=3'],
      ['AWSALB=a; AWSALBCORS=a; sid=1', 'AWSALB=b; AWSALBCORS=b; sid=1'],
      ['sid=1; __cf_bm=a', 'sid=1; __cf_bm=b'],
      ['sid=1; XSRF-TOKEN=a', 'sid=1; XSRF-TOKEN=b'],
      ['sid=1; cart=2', 'cart=2;sid=1'],
    ])('the cookies "%s" and "%s" are one caller', (first, second) =>
      expectReplay(newKey(), { cookie: first }, { cookie: second }),
    )

    test('a first analytics cookie is no new caller', () => expectReplay(newKey(), {}, { cookie: '_ga=1' }))

    test.each([
      ['sid=1; _ga=1', 'sid=2; _ga=1'],
      ['sid=1; _ga=1', '_ga=1'],
      ['sid=1; cart=2', 'sid=2; cart=1'],
      ['_gateway_session=1', '_gateway_session=2'],
      // Servers read only one of two cookies with the same name, so here the order says who is asking.
      ['sid=1; sid=2', 'sid=2; sid=1'],
    ])('the cookies "%s" and "%s" are two callers', (first, second) =>
      expectRefusal(newKey(), { cookie: first }, { cookie: second }),
    )

    test('ignore leaves out the headers and cookies it names, on its route only', async () => {
      const attempt = (n, sid = 1) => ({ 'x-device-token': n, 'x-sequence': n, cookie: `seen=${n}; sid=${sid}` })
      await expectReplay(newKey(), attempt(1), attempt(2), '/lenient')
      await expectReplay(newKey(), attempt(1), { cookie: 'sid=1' }, '/lenient')
      await expectRefusal(newKey(), attempt(1), attempt(1, 2), '/lenient')
      await expectRefusal(newKey(), attempt(1), attempt(2))
    })
  })
})
