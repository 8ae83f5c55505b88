import inspect
import subprocess
import sys

import zymase as zy

OPTIONS = "*, backend='auto', fast_math=False, debug_nans=False"
DERIVATIVE_OPTIONS = "*, backend='auto', fast_math=False, strong_zero=True, memory=None, debug_nans=False"
MODES = ("Forward", "Reverse", "ForwardWithPrimal", "ReverseWithPrimal")

SIGNATURES = {
    "jit": f"(fn=Ellipsis, {OPTIONS})",
    "grad": f"(fn, argnums=0, has_aux=False, {DERIVATIVE_OPTIONS})",
    "value_and_grad": f"(fn, argnums=0, has_aux=False, {DERIVATIVE_OPTIONS})",
    "code_hlo": "(fn, *args, optimize=True)",
    "foreign_library": "(source, lang='c++', flags=(), *, rules=None, inactive=())",
    "to_device": "(tree, sharding=None)",
    "DeviceArray": "()",
    "hlo_call": "(*args, source, function='main', backend='auto')",
    "optimize_module": "(module, pipeline=None)",
    "jacfwd": f"(fn, argnums=0, has_aux=False, {DERIVATIVE_OPTIONS})",
    "jacrev": f"(fn, argnums=0, has_aux=False, {DERIVATIVE_OPTIONS})",
    "hessian": f"(fn, argnums=0, has_aux=False, {DERIVATIVE_OPTIONS})",
    "vmap": f"(fn, in_axes=0, out_axes=0, {OPTIONS})",
    "autodiff": f"(mode, fn, result_activity, *args, {DERIVATIVE_OPTIONS.removeprefix('*, ')})",
    "check_grad": "(fn, *args, rtol=1e-06, backend='auto', fast_math=False, strong_zero=True, memory=None)",
    "compile": "(fn, *example_args, backend='auto', fast_math=False)",
    "Const": "(val)",
    "Active": "(val)",
    "Duplicated": "(val, dval)",
    "BatchDuplicated": "(val, dval)",
    "make_zero": "(tree)",
    "stop_gradient": "(x)",
    "custom_jvp": "(fn, nondiff_argnums=())",
    "custom_vjp": "(fn, nondiff_argnums=())",
    "jvp": f"(fn, primals, tangents, has_aux=False, {DERIVATIVE_OPTIONS})",
    "vjp": f"(fn, *primals, has_aux=False, {DERIVATIVE_OPTIONS.removeprefix('*, ')})",
}


def bare_signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def test_the_public_names_and_signatures_stay():
    assert set(zy.__all__) == {*SIGNATURES, *MODES, "ZymaseError"}
    for name, expected in SIGNATURES.items():
        assert bare_signature(getattr(zy, name)) == expected


def test_the_names_that_stand_in_for_enzyme_ad_stay():
    import zymase.jax

    signatures = {
        "enzyme_jax_ir": "(argv=(), pipeline_options=None, jit_options=None, inner_jit=True)",
        "hlo_call": "(*args, source, argv=(), passes='')",
        "cpp_call": "(*args, out_shapes, source, fn='f', argv=(), pipeline_options=None)",
        "ffi_call": "(*args, out_shapes, source, fn='f', argv=(), lang='c++', pipeline_options=None)",
        "export": "(outfile, func, *args, argv=(), jit_options=None)",
        "optimize_module": "(module, pipeline=None)",
        "JaXPipeline": "(passes='')",
        "XLAPipeline": "(name=None)",
        "full_optimization_pass_pipeline": "(**options)",
    }
    assert set(zymase.jax.__all__) == {*signatures, "optimization_passes", "LANG_CPP", "LANG_LLVM"}
    assert {name: bare_signature(getattr(zymase.jax, name)) for name in signatures} == signatures


def test_every_public_function_and_class_has_a_docstring():
    import zymase.jax

    public = [getattr(package, name) for package in (zy, zymase.jax) for name in package.__all__]
    assert [x for x in public if callable(x) and not x.__doc__] == []


def test_importing_loads_neither_jax_nor_llvm():
    code = "import sys, zymase; print([name for name in ('jax', 'jaxlib', 'llvmlite') if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
