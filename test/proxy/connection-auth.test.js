import { randomUUID } from 'node:crypto'
import { Agent } from 'node:http'
import { beforeAll, describe, expect, test } from 'vitest'
import { launch, onStop, sleep, until } from '../support/process.js'
import { expectOutcome, useRig } from '../support/rig.js'
import { tool } from '../support/tools.js'

// MS-NLMP, section 2.2.1. Only the fields that curl and the server below read are filled in.
function token(type, user = '') {
  const head = Buffer.alloc(64)
  head.write('NTLMSSP\0')
  head.writeUInt32LE(type, 8)
  if (type === 2) head.writeUInt32LE(0x202, 20)
  if (type === 3) {
    head.writeUInt16LE(user.length, 36)
    head.writeUInt32LE(head.length, 40)
  }
  return Buffer.concat([head, Buffer.from(user)]).toString('base64')
}

/** Signs in the connection, as IIS does: later requests on it need no credentials. It checks no password. */
function windowsServer(run, res) {
  const { socket } = res
  const [scheme, text] = run.headers.authorization?.split(' ') ?? []
  const message = Buffer.from(text ?? '', 'base64')
  const refuse = (challenge) => res.writeHead(401, { 'www-authenticate': challenge }).end()
  if (message[8] === 1) {
    Object.assign(socket, { challenged: true, user: undefined })
    return refuse(`${scheme} ${token(2)}`)
  }
  if (message[8] === 3 && socket.challenged) {
    const start = message.readUInt32LE(40)
    socket.user = message.toString('latin1', start, start + message.readUInt16LE(36))
  }
  // Kerberos needs one step only.
  if (String(message).startsWith('ticket:')) socket.user = String(message).slice('ticket:'.length)
  if (!socket.user) return refuse(['Negotiate', 'NTLM'])
  Object.assign(run, { user: socket.user, socket })
  res.end(socket.user)
}

describe('an upstream that signs in the connection', () => {
  const routes = [{ match: 'POST /locked', lock: ['ledger'] }]
  const rig = useRig('embedded', { routes }, { handler: windowsServer })
  beforeAll(() => {
    rig.upstream.server.keepAliveTimeout = 0
  })

  /** A client with one connection. */
  function connect() {
    const agent = new Agent({ keepAlive: true, maxSockets: 1 })
    onStop(() => agent.destroy())
    const post = (path, key, authorization) =>
      rig.a.post(path, key, { agent, headers: authorization && { authorization } })
    async function signIn(user, { scheme = 'NTLM', path = '/pay', key, between } = {}) {
      const challenge = await expectOutcome(post(path, key, `${scheme} ${token(1)}`), '401')
      expect(challenge.headers['www-authenticate']).toBe(`${scheme} ${token(2)}`)
      await between?.()
      await expectUser(post(path, key, `${scheme} ${token(3, user)}`), user)
    }
    return { post, signIn, close: () => agent.destroy() }
  }

  async function expectUser(pending, user) {
    expect((await expectOutcome(pending, '200')).text).toBe(user)
  }

  /** One after another and all at once, protected and not, so that every pooled connection is tried. */
  async function expectStrangersRefused() {
    const strangers = [
      () => rig.a.post('/pay'),
      () => rig.a.post('/pay', randomUUID()),
      () => rig.a.post('/locked'),
      () => rig.a.post('/pay', undefined, { method: 'GET', body: '' }),
    ]
    for (const ask of strangers) await expectOutcome(ask(), '401')
    await Promise.all([...strangers, ...strangers].map((ask) => expectOutcome(ask(), '401')))
  }

  describe.each([
    ['a request that passes through', '/pay', () => undefined],
    ['a request with a key', '/pay', randomUUID],
    ['a request with a lock', '/locked', () => undefined],
  ])('on %s', (_kind, path, newKey) => {
    test.each(['NTLM', 'Negotiate', 'ntlm'])('%s signs in that client and nobody else', async (scheme) => {
      const alice = connect()
      await expectOutcome(alice.post(path, newKey()), '401')
      await alice.signIn('alice', { scheme, path, key: newKey() })
      await expectStrangersRefused()
      await expectUser(alice.post('/pay'), 'alice')
      await expectUser(alice.post('/pay', randomUUID()), 'alice')
      await expectStrangersRefused()
    })

    test('a Kerberos ticket signs in that client and nobody else', async () => {
      const alice = connect()
      await expectUser(alice.post(path, newKey(), `Negotiate ${btoa('ticket:alice')}`), 'alice')
      await expectStrangersRefused()
      await expectUser(alice.post(path, newKey()), 'alice')
    })

    test('two handshakes that interleave stay apart', async () => {
      const [alice, bob] = [connect(), connect()]
      await alice.signIn('alice', { path, key: newKey(), between: () => bob.signIn('bob', { path, key: newKey() }) })
      await expectUser(bob.post(path, newKey()), 'bob')
      await expectUser(alice.post(path, newKey()), 'alice')
    })

    test("the upstream connection closes with the client's", async () => {
      const alice = connect()
      await alice.signIn('alice', { path, key: newKey() })
      const { socket } = rig.upstream.runs.at(-1)
      alice.close()
      await expectStrangersRefused()
      await until(() => socket.destroyed, 4000)
    })

    test('curl --ntlm signs in', async () => {
      const key = newKey()
      const curl = launch(tool('curl'), [
        ...['-q', '--silent', '--show-error', '--noproxy', '*', '--ntlm', '--user', 'carol:password'],
        ...['--data', 'amount=100', ...(key ? ['--header', `Idempotency-Key: ${key}`] : []), rig.a.url + path],
      ])
      const before = rig.upstream.runs.length
      expect([await curl.exited, curl.stdout, curl.stderr]).toEqual([0, 'carol', ''])
      const served = rig.upstream.runs.slice(before).filter(({ user }) => user)
      expect(served.map(({ body }) => String(body))).toEqual(['amount=100'])
      await expectStrangersRefused()
    })
  })

  test('a handshake survives a pause that would close a pooled connection', async () => {
    const between = () => sleep(1500)
    await Promise.all([undefined, randomUUID()].map((key) => connect().signIn('alice', { key, between })))
  })

  test('a client that hangs up does not cancel its running request', async () => {
    const [alice, key] = [connect(), randomUUID()]
    await alice.signIn('alice')
    const arrival = rig.upstream.hold(key)
    const response = alice.post('/locked', key).catch(() => {})
    const { res, finish } = await arrival
    const { socket } = res
    alice.close()
    await response
    await expectOutcome(rig.a.post('/pay'), '401')
    expect(socket.destroyed).toBe(false)
    finish()
    await until(() => socket.destroyed, 4000)
    // The lock is free, so the answer arrived.
    await expectOutcome(rig.a.post('/locked'), '401')
  })

  test.each([
    ['a UUID', randomUUID()],
    ['a plain key', 'order-1'],
  ])('%s sent without credentials on a signed-in connection is replayed to no other', async (_kind, key) => {
    const [alice, bob] = [connect(), connect()]
    await alice.signIn('alice')
    await expectUser(alice.post('/pay', key), 'alice')
    await expectOutcome(rig.a.post('/pay', key), '422 caller-mismatch')
    await bob.signIn('bob')
    await expectOutcome(bob.post('/pay', key), '422 caller-mismatch')
    await expectOutcome(alice.post('/pay', key), '200 replayed')
    expect(rig.upstream.count(key)).toBe(1)
  })

  test('a key is not replayed to the next user who signs in on the same connection', async () => {
    const [shared, key] = [connect(), randomUUID()]
    await shared.signIn('alice')
    await expectUser(shared.post('/pay', key), 'alice')
    await shared.signIn('bob')
    await expectOutcome(shared.post('/pay', key), '422 caller-mismatch')
  })
})
