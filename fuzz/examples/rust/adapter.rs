//! Strain's view of the engine. Copy this file and strain.rs to start an adapter of your own.

mod engine;
mod strain;

use engine::Tensor;
use std::{cell::RefCell, ffi::CString, mem::size_of, os::raw::c_char, panic};
use strain::{slice, text, Call, Handle, Status};

struct Failure(Status, String);

impl From<engine::Error> for Failure {
    fn from(error: engine::Error) -> Failure {
        Failure(strain::REFUSED, error.0.into())
    }
}

// Whatever the engine lacks by design is unsupported, and is never made up for here: the adapter
// would then be under test, and not the engine.
fn need(holds: bool, lack: &str) -> Result<(), Failure> {
    holds
        .then_some(())
        .ok_or_else(|| Failure(strain::UNSUPPORTED, lack.into()))
}

// A handle is the address of a boxed tensor.
fn handle_of(tensor: Tensor) -> Handle {
    Box::into_raw(Box::new(tensor)) as Handle
}

unsafe fn tensor_of<'a>(handle: Handle) -> &'a Tensor {
    &*(handle as *const Tensor)
}

unsafe fn run(call: &Call) -> Result<Tensor, Failure> {
    let operands = slice(call.operands, call.operand_count);
    let x = tensor_of(operands[0]);
    let given = |key| {
        call.attribute(key)
            .expect("it is required, or has a default")
    };
    Ok(match text(call.op) {
        "transpose" => {
            need(!x.shape.is_empty(), "the engine gives a scalar no dims")?;
            x.transpose(given("dim0").integer, given("dim1").integer)?
        }
        "neg" => x.neg(),
        "add" => {
            need(operands.len() == 2, "the engine has no scalar operands")?;
            let y = tensor_of(operands[1]);
            // A line that is not valid expects no results, and the engine should refuse it.
            need(
                call.expected_count == 0 || x.shape == y.shape,
                "the engine does not broadcast",
            )?;
            x.add(y, given("alpha").real as f32)?
        }
        "sum" => {
            let is_total = call.attribute("dim").is_none() && given("keepdim").integer == 0;
            need(is_total, "the engine sums all elements")?;
            x.sum()
        }
        op => unreachable!("{op} is not among the ops"),
    })
}

thread_local!(static ERROR: RefCell<CString> = RefCell::default());

extern "C" fn error() -> *const c_char {
    ERROR.with(|error| error.borrow().as_ptr())
}

unsafe extern "C" fn apply(call: &Call, results: *mut Handle) -> Status {
    // A panic must not unwind into C.
    let outcome = panic::catch_unwind(|| run(call)).unwrap_or_else(|cause| {
        let formatted = cause.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(cause.downcast_ref::<&str>().copied());
        Err(Failure(
            strain::INTERNAL,
            message.unwrap_or("a panic").into(),
        ))
    });
    match outcome {
        Ok(tensor) => {
            *results = handle_of(tensor);
            strain::OK
        }
        Err(Failure(status, message)) => {
            ERROR.with(|error| error.replace(CString::new(message).unwrap_or_default()));
            status
        }
    }
}

// No copy: the engine gets the strides as they are, in memory that ends at a guard page.
unsafe extern "C" fn wrap(given: &strain::Tensor, _grad: i32, result: *mut Handle) -> Status {
    *result = handle_of(Tensor {
        data: given.storage.cast(),
        shape: slice(given.shape, given.rank).to_vec(),
        strides: slice(given.strides, given.rank).to_vec(),
        offset: given.offset,
        _owner: None,
    });
    strain::OK
}

unsafe extern "C" fn describe(handle: Handle, result: &mut strain::Tensor) -> Status {
    let tensor = tensor_of(handle);
    result.dtype = "f32\0".as_ptr().cast();
    result.rank = tensor.shape.len();
    result.shape = tensor.shape.as_ptr();
    result.strides = tensor.strides.as_ptr();
    result.offset = tensor.offset;
    result.storage = tensor.data as *mut _;
    strain::OK
}

unsafe extern "C" fn release(handle: Handle) {
    drop(Box::from_raw(handle as *mut Tensor));
}

extern "C" fn info() -> *const strain::Info {
    static INFO: strain::Info = strain::Info {
        size: size_of::<strain::Info>(),
        name: "rusty\0".as_ptr().cast(),
        version: "1.0\0".as_ptr().cast(),
        dtypes: "f32\0".as_ptr().cast(),
        ops: "transpose neg add sum\0".as_ptr().cast(),
    };
    &INFO
}

#[no_mangle]
pub extern "C" fn strain_adapter() -> &'static strain::Adapter {
    const SIZE: usize = size_of::<strain::Adapter>();
    &strain::Adapter {
        size: SIZE,
        info,
        error,
        wrap,
        apply,
        describe,
        release,
    }
}
