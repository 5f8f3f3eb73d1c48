package protocol

// KeyID identifies the request's idempotency key, which belongs to one sender and one stream.
func (r *Request) KeyID() ID { return DeriveID(r.Principal, r.Stream, r.IdempotencyKey) }
