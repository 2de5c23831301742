import { randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { answer, expectOutcome, useRig } from '../support/rig.js'
import { STORES } from '../support/scene.js'

const plainKey = () => `order-${Math.random()}`
const uuidOfVersion = (version) => randomUUID().replace(/(?<=^.{14})4/, version)
const as = (token, amount = 100) => ({ headers: { authorization: `Bearer ${token}` }, body: { amount } })

const routes = [
  { match: 'POST /member', caller: 'header.X-Member' },
  { match: 'POST /pair', caller: '{header.X-Left}:{header.X-Right}' },
  { match: 'POST /glued', caller: '{header.X-Left}{header.X-Right}' },
]

describe.each(STORES)('callers on %s', (store) => {
  const rig = useRig(store, { routes })

  test.each([
    ['a UUID v4', randomUUID(), true],
    ['a UUID v7', uuidOfVersion(7), true],
    ['an upper-case UUID', randomUUID().toUpperCase(), true],
    ['a key that holds a UUID', `retry-${randomUUID()}-1`, true],
    ['a UUID v5, which two callers can both derive', uuidOfVersion(5), false],
    ['a plain key', 'order-1001', false],
  ])('the default caller table holds for %s', async (_kind, key, random) => {
    const first = await expectOutcome(rig.a.post('/pay', key, as('one')), '201')
    await expectOutcome(rig.b.post('/pay', key, as('one', 5)), '422 key-reused')
    const refused = await expectOutcome(rig.b.post('/pay', key, as('two')), '422 caller-mismatch')
    expect(refused.json().detail).toContain('caller')
    await expectOutcome(rig.b.post('/pay', key, as('two', 5)), '422 caller-mismatch')
    await expectOutcome(rig.b.post('/refund', key, as('two', 5)), random ? '422 caller-mismatch' : '201')
    await expectOutcome(rig.a.post('/refund', key, as('two', 5)), random ? '422 caller-mismatch' : '201 replayed')
    expect((await expectOutcome(rig.b.post('/pay', key, as('one')), '201 replayed')).text).toBe(first.text)
    expect(rig.upstream.count(key)).toBe(random ? 1 : 2)
  })

  describe.each([
    ['a UUID', randomUUID],
    ['a plain key', plainKey],
  ])('under %s', (_kind, newKey) => {
    test('copies that race with different tokens run once', async () => {
      const key = newKey()
      const responses = await Promise.all(
        Array.from({ length: 40 }, (_, n) => (n % 2 ? rig.a : rig.b).post('/pay', key, as(n))),
      )
      expect(responses.filter((response) => response.code === 'caller-mismatch')).toHaveLength(39)
      expect(rig.upstream.count(key)).toBe(1)
    })

    test('a token refreshed after a 401 runs, and one refreshed in flight does not', async () => {
      const key = newKey()
      const expired = await rig.begin('/pay', key, as('expired'))
      await expectOutcome(rig.b.post('/pay', key, as('fresh')), '422 caller-mismatch')
      await expired.finish(answer(401))
      await expectOutcome(rig.b.post('/pay', key, as('fresh')), '201')
    })

    test('named callers are wholly separate, and a refreshed token gets its replay', async () => {
      const key = newKey()
      const post = (gateway, member, token) =>
        gateway.post('/member', key, { headers: { 'x-member': member, authorization: token } })
      const one = await expectOutcome(post(rig.a, 'one', 'old'), '201')
      const two = await expectOutcome(post(rig.a, 'One', 'old'), '201')
      expect((await expectOutcome(post(rig.b, 'one', 'new'), '201 replayed')).text).toBe(one.text)
      expect((await expectOutcome(post(rig.b, 'One', 'new'), '201 replayed')).text).toBe(two.text)
      expect(two.id).not.toBe(one.id)
    })
  })
})

describe('who counts as the same caller', () => {
  const rig = useRig('embedded', { routes })

  async function expectSecond(path, first, second, expected) {
    const key = randomUUID()
    await expectOutcome(rig.a.post(path, key, { headers: first }), '201')
    await expectOutcome(rig.a.post(path, key, { headers: second }), expected)
  }

  const words =
    'auth cookie token key secret session tenant account user customer consumer client-id org email identity principal jwt oidc cert'
  test.each(words.split(' '))('a header whose name contains "%s" may carry identity', (word) => {
    const name = `X-My${word.toUpperCase()}s`
    return expectSecond('/pay', { [name]: 'one' }, { [name]: 'two' }, '422 caller-mismatch')
  })

  test.each([
    ['another host name', { host: 'one.test' }, { host: 'two.test' }],
    ['a missing credential', { authorization: 'one' }, {}],
    ['a value moved to another header', { 'x-user': 'one' }, { 'x-org': 'one' }],
    ['a second Authorization line', { authorization: ['one', 'two'] }, { authorization: ['one', 'three'] }],
  ])('%s is another caller', (_what, first, second) => expectSecond('/pay', first, second, '422 caller-mismatch'))

  test.each([
    ['port', { host: 'one.test:80' }, { host: 'one.test:8080' }],
    ['letter case of the host', { host: 'one.test' }, { host: 'ONE.test' }],
    ['IP address', { host: '192.0.2.1:8080' }, { host: '[2001:db8::1]:8080' }],
    ['User-Agent', { 'user-agent': 'app/1' }, { 'user-agent': 'app/2' }],
    ['header order and spelling', { 'x-user': '1', 'x-org': '2' }, { 'X-Org': '2', 'X-User': '1' }],
    ['forwarding address', { 'x-forwarded-for': '192.0.2.1' }, { 'x-forwarded-for': '192.0.2.2' }],
  ])('another %s is the same caller', (_what, first, second) => expectSecond('/pay', first, second, '201 replayed'))

  test.each([
    ['/pair', ['a:b', 'c'], ['a', 'b:c']],
    ['/pair', ['a","b', 'c'], ['a', 'b","c']],
    ['/glued', ['ab', 'c'], ['a', 'bc']],
  ])('on %s, %j and %j never join to one caller', (path, ...callers) => {
    const [first, second] = callers.map(([left, right]) => ({ 'x-left': left, 'x-right': right }))
    return expectSecond(path, first, second, '201')
  })

  test.each(['one', 'two'])('an identity header that is given twice is not the caller "%s"', (member) =>
    expectSecond('/member', { 'x-member': member }, { 'x-member': ['one', 'two'] }, '201'),
  )

  test.each([
    ['/member', {}],
    ['/member', { 'x-member': '' }],
    ['/pair', { 'x-left': 'a' }],
  ])('a keyed request to %s with headers %j has no identity, and a keyless one needs none', async (path, headers) => {
    await expectOutcome(rig.a.post(path, 'no-identity', { headers }), '400 caller-missing')
    await expectOutcome(rig.a.post(path, undefined, { headers }), '201')
    expect(rig.upstream.count('no-identity')).toBe(0)
  })
})
