import type { Socket } from 'node:net'
import type { HeaderLines } from '../../base/headers.js'
import type { SignIn } from '../incoming.js'

/** RFC 4559, section 6: these schemes sign in the connection, and later requests on it carry no credentials. */
const CONNECTION_SCHEME = /^(ntlm|negotiate|kerberos|nego2|pku2u)(\s|$)/i
/** The first message of a handshake is the same for every user. */
const NTLM_GREETING = /\sTlRMTVNTUAAB/
const CREDENTIAL_HEADER = /^(proxy-)?authorization$/i

const signIns = new WeakMap<Socket, SignIn & { credential: string }>()

/** Defined from the first request that tries to sign in the client's connection, until that connection closes. */
export function noteSignIn(socket: Socket, headers: HeaderLines): SignIn | undefined {
  let signIn = signIns.get(socket)
  for (let i = 0; i < headers.length; i += 2) {
    const name = headers[i] as string
    const credential = headers[i + 1] as string
    if (name.length < 13 || !CONNECTION_SCHEME.test(credential) || !CREDENTIAL_HEADER.test(name)) continue
    signIn ??= {
      credential,
      whenClosed: (listener) => (socket.closed ? setImmediate(listener) : socket.once('close', listener)),
    }
    if (!NTLM_GREETING.test(credential)) signIn.credential = credential
    signIns.set(socket, signIn)
  }
  return signIn
}
