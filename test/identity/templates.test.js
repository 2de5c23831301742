import { randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { startGateway } from '../support/gateway.js'
import { expectOutcome, useRig } from '../support/rig.js'

describe('caller', () => {
  const rig = useRig('embedded', {
    routes: [
      { match: 'POST /either', caller: ['header.X-Api-Key', 'cookie.sid', '{header.X-Org}:{header.X-Member}'] },
      { match: 'POST /billing', caller: 'billing' },
      { match: 'POST /shipping', caller: 'shipping' },
    ],
  })

  async function expectSecond(first, second, expected) {
    const key = randomUUID()
    await expectOutcome(rig.a.post('/either', key, { headers: first }), '201')
    await expectOutcome(rig.a.post('/either', key, { headers: second }), expected)
    expect(rig.upstream.count(key)).toBe(expected === '201' ? 2 : 1)
  }

  test('as a list takes the first entry that is present', async () => {
    await expectSecond({ 'x-api-key': 'a', cookie: 'sid=1' }, { 'x-api-key': 'a', cookie: 'sid=2' }, '201 replayed')
    await expectSecond({ 'x-api-key': 'a', cookie: 'sid=1' }, { 'x-api-key': 'b', cookie: 'sid=1' }, '201')
    await expectSecond({ cookie: 'sid=1', 'x-org': 'a', 'x-member': 'b' }, { cookie: 'sid=1' }, '201 replayed')
    await expectSecond({ cookie: 'sid=1' }, { cookie: 'sid=2' }, '201')
    await expectSecond({ 'x-org': 'a', 'x-member': 'b' }, { 'x-org': 'a', 'x-member': 'b' }, '201 replayed')
  })

  test('as a list keeps equal values under different entries apart', () =>
    expectSecond({ 'x-api-key': 'same' }, { cookie: 'sid=same' }, '201'))

  test('as a list names every entry when none is present', async () => {
    const response = rig.a.post('/either', 'nobody', { headers: { 'x-org': 'half' } })
    const { detail } = (await expectOutcome(response, '400 caller-missing')).json()
    expect(detail).toMatch(/X-Api-Key.*sid.*X-Member/i)
    expect(rig.upstream.count('nobody')).toBe(0)
  })

  test('as a constant makes everyone one caller, apart from those of another constant', async () => {
    const as = (token, body) => ({ headers: { authorization: token, host: `${token}.test` }, body })
    await expectOutcome(rig.a.post('/billing', 'invoice-1', as('one')), '201')
    await expectOutcome(rig.a.post('/billing', 'invoice-1', as('two')), '201 replayed')
    await expectOutcome(rig.a.post('/billing', 'invoice-1'), '201 replayed')
    await expectOutcome(rig.a.post('/billing', 'invoice-1', as('two', { amount: 1 })), '422 key-reused')
    await expectOutcome(rig.a.post('/shipping', 'invoice-1', as('one')), '201')
    expect(rig.upstream.count('invoice-1')).toBe(2)
  })
})

describe('--caller', () => {
  const config = { defaults: { caller: 'header.X-Unused' }, routes: [{ match: 'POST /own', caller: 'header.X-Org' }] }
  const rig = useRig('embedded', config, { args: ['--caller', 'header.X-Member'] })

  test('replaces the default in the file', async () => {
    const as = (member, token) => ({ headers: { 'x-member': member, authorization: token } })
    await expectOutcome(rig.a.post('/pay', 'order-1', as('one', 'old')), '201')
    await expectOutcome(rig.a.post('/pay', 'order-1', as('one', 'new')), '201 replayed')
    await expectOutcome(rig.a.post('/pay', 'order-1', as('two', 'new')), '201')
    await expectOutcome(rig.a.post('/pay', 'order-1'), '400 caller-missing')
  })

  test("leaves a route's own caller alone", () =>
    expectOutcome(rig.a.post('/own', 'order-2', { headers: { 'x-org': 'one' } }), '201'))
})

describe('key as a template', () => {
  const rig = useRig('embedded', {
    routes: [
      { match: 'POST /pair', key: '{body.a}:{body.b}' },
      { match: 'POST /dashed', key: '{body.a}-{body.b}' },
      { match: 'POST /required', key: '{body.a}:{body.b}', requireKey: true },
      { match: 'POST /orders/:id', key: 'order-{path.id}-{header.X-Step}' },
    ],
  })
  const post = (path, body) => rig.a.post(path, undefined, { body })

  test('is made of all its parts', async () => {
    await expectOutcome(post('/pair', { a: 'x', b: 1 }), '201')
    await expectOutcome(post('/pair', { b: 1, a: 'x' }), '201 replayed')
    await expectOutcome(post('/pair', { a: 'x', b: 1, amount: 5 }), '422 key-reused')
    await expectOutcome(post('/pair', { a: 'x', b: 2 }), '201')
    await expectOutcome(post('/pair', { a: 'y', b: 1 }), '201')
  })

  test('can mix sources', async () => {
    const step = (id, name) => rig.a.post(`/orders/${id}`, undefined, { headers: { 'x-step': name } })
    await expectOutcome(step(1, 'pay'), '201')
    await expectOutcome(step(1, 'pay'), '201 replayed')
    await expectOutcome(step(1, 'ship'), '201')
    await expectOutcome(step(2, 'pay'), '201')
  })

  test.each([
    ['/pair', ['a:b', 'c'], ['a', 'b:c']],
    ['/pair', ['d:e', 'f'], ['d%3Ae', 'f']],
    ['/pair', ['g\\', 'h:i'], ['g:h\\', 'i']],
    ['/dashed', ['a-b', 'c'], ['a', 'b-c']],
  ])('on %s, never joins %j and %j to one key', async (path, ...pairs) => {
    for (const expected of ['201', '201 replayed']) {
      for (const [a, b] of pairs) await expectOutcome(post(path, { a, b }), expected)
    }
  })

  test('needs a separator between its parts', () => {
    const config = { ...rig.config, defaults: { key: '{body.a}{body.b}' } }
    return expect(startGateway(config)).rejects.toThrow('separator')
  })

  test.each([[{ a: 'alone' }], [{ b: 'alone' }], [{}]])('is no key for the body %j', async (body) => {
    await expectOutcome(post('/pair', body), '201')
    await expectOutcome(post('/pair', body), '201')
    await expectOutcome(post('/required', body), '400 key-missing')
  })
})

describe('forwardKey', () => {
  const rig = useRig('embedded', {
    routes: [
      { match: 'POST /hidden', forwardKey: false },
      { match: 'POST /custom', key: 'header.X-Operation', forwardKey: false },
    ],
  })

  test.each([
    ['/hidden', 'idempotency-key', false],
    ['/custom', 'x-operation', false],
    ['/pay', 'idempotency-key', true],
  ])('on %s, %s protects the request and is forwarded: %s', async (path, name, forwarded) => {
    const key = randomUUID()
    const headers = { [name]: key, 'x-label': key }
    await expectOutcome(rig.a.post(path, undefined, { headers }), '201')
    await expectOutcome(rig.a.post(path, undefined, { headers }), '201 replayed')
    expect(rig.upstream.seen(key).map((run) => run.headers[name])).toEqual([forwarded ? key : undefined])
  })
})
