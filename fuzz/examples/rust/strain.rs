//! <strain/fuzz/c_adapter.h> in Rust. `Info` and `Adapter` stop after the fields that this example
//! uses, which their `size` allows. To use a later field, add it and all those before it.

#![allow(dead_code)]

use std::ffi::{c_void, CStr};
use std::os::raw::c_char;

pub type Handle = u64;
pub type Status = i32;
pub const OK: Status = 0;
pub const REFUSED: Status = 1;
pub const UNSUPPORTED: Status = 2;
pub const INTERNAL: Status = 3;

#[repr(C)]
pub struct Tensor {
    pub dtype: *const c_char,
    pub rank: usize,
    pub shape: *const i64,
    pub strides: *const i64,
    pub offset: i64,
    pub storage: *mut c_void,
    pub storage_bytes: usize,
}

#[repr(C)]
pub struct Attribute {
    pub key: *const c_char,
    pub kind: i32,
    pub integer: i64,
    pub real: f64,
    pub word: *const c_char,
    pub ints: *const i64,
    pub int_count: usize,
    pub source: *const c_char,
}

#[repr(C)]
pub struct Call {
    pub size: usize,
    pub op: *const c_char,
    pub form: i32,
    pub operands: *const Handle,
    pub operand_count: usize,
    pub out: Handle,
    pub attributes: *const Attribute,
    pub attribute_count: usize,
    pub compute: *const c_char,
    pub expected: *const Tensor,
    pub expected_count: usize,
    pub result_capacity: usize,
}

#[repr(C)]
pub struct Info {
    pub size: usize,
    pub name: *const c_char,
    pub version: *const c_char,
    pub dtypes: *const c_char,
    pub ops: *const c_char,
}

// Its strings are constants.
unsafe impl Sync for Info {}

#[repr(C)]
pub struct Adapter {
    pub size: usize,
    pub info: extern "C" fn() -> *const Info,
    pub error: extern "C" fn() -> *const c_char,
    pub wrap: unsafe extern "C" fn(&Tensor, i32, *mut Handle) -> Status,
    pub apply: unsafe extern "C" fn(&Call, *mut Handle) -> Status,
    pub describe: unsafe extern "C" fn(Handle, &mut Tensor) -> Status,
    pub release: unsafe extern "C" fn(Handle),
}

/// An empty array may have a null address, and a slice may not.
pub unsafe fn slice<'a, T>(start: *const T, count: usize) -> &'a [T] {
    match count {
        0 => &[],
        _ => std::slice::from_raw_parts(start, count),
    }
}

pub unsafe fn text<'a>(start: *const c_char) -> &'a str {
    CStr::from_ptr(start)
        .to_str()
        .expect("Strain's names are ASCII")
}

impl Call {
    pub unsafe fn attribute(&self, key: &str) -> Option<&Attribute> {
        slice(self.attributes, self.attribute_count)
            .iter()
            .find(|each| text(each.key) == key)
    }
}
