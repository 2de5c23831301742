import { randomBytes, randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { until } from '../support/process.js'
import { expectOutcome, useRig } from '../support/rig.js'
import { reset } from '../support/scene.js'

const encrypted = { store: { encryptionKeys: [randomBytes(32).toString('base64')] } }

// On Redis the refusing gateway never saw the first request, so what it knows comes from the record.
describe.each([
  ['embedded', 'embedded', {}],
  ['redis', 'redis', {}],
  ['redis, encrypted', 'redis', encrypted],
])('a caller mismatch on %s', (_name, store, config) => {
  const rig = useRig(store, config)
  const alice = { authorization: 'Bearer private-0', sudo: 'private-1', cookie: 'sid=private-2; cart=private-3; _ga=1' }

  async function differences(key, headers, body) {
    const { id } = await expectOutcome(rig.b.post('/pay', key, { headers, body }), '422 caller-mismatch')
    const line = await until(() => rig.b.logs().find((line) => line.msg === 'caller mismatch' && line.id === id), 5000)
    expect(rig.b.stdout + rig.b.stderr).not.toContain('private-')
    return line.differed.toSorted()
  }

  describe.each([
    ['a UUID', randomUUID],
    ['a plain key', () => `order-${Math.random()}`],
  ])('under %s', (_kind, newKey) => {
    const { sudo: _sudo, ...withoutSudo } = alice

    test.each([
      [
        'changed',
        { ...alice, sudo: 'private-4', cookie: 'cart=private-3; sid=private-5; _ga=2', 'x-request-id': '2' },
        ['cookie.sid', 'header.sudo'],
      ],
      [
        'added',
        { ...alice, 'X-Merchant-Id': 'private-4', cookie: `${alice.cookie}; admin=private-5` },
        ['cookie.admin', 'header.x-merchant-id'],
      ],
      ['dropped', { ...withoutSudo, cookie: 'cart=private-3' }, ['cookie.sid', 'header.sudo']],
    ])('is logged with the names of what was %s, and no value', async (_how, headers, differed) => {
      const key = newKey()
      await expectOutcome(rig.a.post('/pay', key, { headers: alice }), '201')
      expect(await differences(key, headers)).toEqual(differed)
    })

    test('is logged when the body differs too', async () => {
      const key = newKey()
      await rig.a.post('/pay', key, { headers: alice })
      expect(await differences(key, { ...alice, sudo: 'private-4' }, { amount: 1 })).toEqual(['header.sudo'])
    })

    test('is logged for a key whose outcome is unknown', async () => {
      const key = newKey()
      rig.upstream.next(key, reset)
      await expectOutcome(rig.a.post('/pay', key, { headers: alice }), '502 outcome-unknown')
      expect(await differences(key, { ...alice, authorization: 'private-4' })).toEqual(['header.authorization'])
    })

    test('shows the line of config that separates callers, and no value', async () => {
      const key = newKey()
      await rig.a.post('/pay', key, { headers: alice })
      const retry = rig.b.post('/pay', key, { headers: { ...alice, authorization: 'private-4' } })
      const { json, text } = await expectOutcome(retry, '422 caller-mismatch')
      expect(json().detail).toMatch(/caller: \S/)
      expect(text).not.toContain('private-')
    })
  })
})
