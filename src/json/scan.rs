//! Finds where JSON values end, and checks their syntax on the way. Most of a review is only skipped, and
//! serde_json does that too slowly. `None` is a syntax error.

pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
    /// What closes each array and object that is being skipped.
    closers: Vec<u8>,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, closers: Vec::new() }
    }

    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    /// The first byte of the next token.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.byte()? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Passes this token if it is the next.
    #[inline(always)]
    pub fn eat(&mut self, token: u8) -> bool {
        let is_next = self.peek() == Some(token);
        self.at += usize::from(is_next);
        is_next
    }

    /// After an entry: whether another one follows before `closer`.
    #[inline(always)]
    pub fn has_more(&mut self, closer: u8) -> Option<bool> {
        let next = self.peek().filter(|next| *next == b',' || *next == closer)?;
        self.at += 1;
        Some(next == b',')
    }

    /// The next string with its quotes, and whether it is free of escapes.
    #[inline(always)]
    pub fn string(&mut self) -> Option<(&'a str, bool)> {
        self.eat(b'"').then_some(())?;
        let start = self.at - 1;
        let is_plain = self.rest_of_string()?;
        Some((self.text.get(start..self.at)?, is_plain))
    }

    /// The next value, however deep it is.
    pub fn value(&mut self) -> Option<&'a str> {
        self.peek()?;
        let start = self.at;
        loop {
            let first = self.peek()?;
            self.at += 1;
            match first {
                b'"' => drop(self.rest_of_string()?),
                b'{' if !self.eat(b'}') => {
                    self.closers.push(b'}');
                    self.key()?;
                    continue;
                }
                b'[' if !self.eat(b']') => {
                    self.closers.push(b']');
                    continue;
                }
                b'{' | b'[' => {}
                b't' => self.word(b"rue")?,
                b'f' => self.word(b"alse")?,
                b'n' => self.word(b"ull")?,
                _ => self.number(first)?,
            }
            loop {
                let Some(&closer) = self.closers.last() else { return self.text.get(start..self.at) };
                if self.has_more(closer)? {
                    if closer == b'}' {
                        self.key()?;
                    }
                    break;
                }
                self.closers.pop();
            }
        }
    }

    #[inline(always)]
    fn key(&mut self) -> Option<()> {
        (self.eat(b'"') && self.rest_of_string().is_some() && self.eat(b':')).then_some(())
    }

    #[inline(always)]
    fn rest_of_string(&mut self) -> Option<bool> {
        let mut is_plain = true;
        loop {
            self.at += plain_length(self.text.as_bytes().get(self.at..)?)? + 1;
            match self.text.as_bytes().get(self.at - 1)? {
                b'"' => return Some(is_plain),
                b'\\' => self.rest_of_escape()?,
                _ => return None,
            }
            is_plain = false;
        }
    }

    fn rest_of_escape(&mut self) -> Option<()> {
        self.at += match self.text.as_bytes().get(self.at..)? {
            [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 1,
            [b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 5,
            _ => return None,
        };
        Some(())
    }

    fn word(&mut self, rest: &[u8]) -> Option<()> {
        self.text.as_bytes().get(self.at..)?.starts_with(rest).then(|| self.at += rest.len())
    }

    fn number(&mut self, first: u8) -> Option<()> {
        self.at -= usize::from(first != b'-');
        let starts_with_zero = self.byte()? == b'0';
        self.digits().filter(|count| *count == 1 || !starts_with_zero)?;
        if self.one_of(b".") {
            self.digits()?;
        }
        if self.one_of(b"eE") {
            self.one_of(b"+-");
            self.digits()?;
        }
        Some(())
    }

    fn one_of(&mut self, bytes: &[u8]) -> bool {
        self.byte().filter(|byte| bytes.contains(byte)).map(|_| self.at += 1).is_some()
    }

    fn digits(&mut self) -> Option<usize> {
        let count = self.text.as_bytes().get(self.at..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        (count > 0).then_some(count)
    }
}

/// The position of the first quote, backslash or control character, found eight bytes at a time.
#[inline(always)]
fn plain_length(bytes: &[u8]) -> Option<usize> {
    const EACH: u64 = u64::MAX / 255;
    // Sets the top bit of the first byte under `limit`, and of none before it.
    let under = |word: u64, limit: u64| word.wrapping_sub(EACH * limit) & !word & (EACH << 7);
    let equal = |word: u64, byte: u8| under(word ^ (EACH * u64::from(byte)), 1);
    let (words, tail) = bytes.as_chunks::<8>();
    for (position, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // With bit 1 flipped, a quote becomes the first byte after the control characters.
        let found = equal(word, b'\\') | under(word ^ (EACH * 2), 0x21);
        if found != 0 {
            return Some(position * 8 + found.trailing_zeros() as usize / 8);
        }
    }
    Some(words.len() * 8 + tail.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20))?)
}
