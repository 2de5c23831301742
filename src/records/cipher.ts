import { createCipheriv, createDecipheriv, createHmac, createSecretKey, type KeyObject } from 'node:crypto'
import { LRUCache } from 'lru-cache'
import type { Clock } from '../base/clock.js'

const ALGORITHM = 'aes-256-gcm'
const SALT = 12
const NONCE = SALT + 4
const TAG = 16

/**
 * AES-256-GCM. Random nonces would wear a key out after 2^32 messages, which is weeks of traffic. So each
 * process derives its own subkey from a random salt, and counts.
 */
export class Cipher {
  /** Tells apart what different keys wrote, and reveals nothing of them. */
  readonly writerId: string
  private salt: Buffer
  private counter = 0
  private readonly subkeys = new LRUCache<string, KeyObject[]>({ max: 1000 })

  /** The first key writes, and all read. */
  constructor(
    private readonly keys: Buffer[],
    private readonly clock: Clock,
  ) {
    this.salt = clock.randomBytes(SALT)
    this.writerId = derive(keys[0] as Buffer, Buffer.from('id')).toString('hex', 0, 8)
  }

  /** `context` is authenticated, so that sealed bytes cannot be moved to another entry. */
  seal(plain: Buffer, context: string): Buffer {
    if (++this.counter === 2 ** 32) {
      this.salt = this.clock.randomBytes(SALT)
      this.counter = 0
    }
    const nonce = Buffer.allocUnsafe(NONCE)
    nonce.set(this.salt)
    nonce.writeUInt32BE(this.counter, SALT)
    const cipher = createCipheriv(ALGORITHM, this.subkeysFor(this.salt)[0] as KeyObject, nonce.subarray(4))
    cipher.setAAD(Buffer.from(context))
    return Buffer.concat([nonce, cipher.update(plain), cipher.final(), cipher.getAuthTag()])
  }

  open(sealed: Buffer, context: string): Buffer | undefined {
    if (sealed.length < NONCE + TAG) return undefined
    for (const key of this.subkeysFor(sealed.subarray(0, SALT))) {
      const decipher = createDecipheriv(ALGORITHM, key, sealed.subarray(4, NONCE), { authTagLength: TAG })
      decipher.setAAD(Buffer.from(context)).setAuthTag(sealed.subarray(-TAG))
      const plain = decipher.update(sealed.subarray(NONCE, -TAG))
      try {
        decipher.final()
        return plain
      } catch {
        // Another key wrote it.
      }
    }
    return undefined
  }

  private subkeysFor(salt: Buffer): KeyObject[] {
    const name = salt.toString('latin1')
    let subkeys = this.subkeys.get(name)
    if (!subkeys) {
      subkeys = this.keys.map((key) => createSecretKey(derive(key, salt)))
      this.subkeys.set(name, subkeys)
    }
    return subkeys
  }
}

function derive(key: Buffer, salt: Buffer): Buffer {
  return createHmac('sha256', key).update('oncegate 1\n').update(salt).digest()
}
